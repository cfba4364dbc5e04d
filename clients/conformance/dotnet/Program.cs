using System.Net.Http.Json;
using System.Text.Json;
using System.Text.Json.Nodes;
using Secondkey;

var settings = JsonNode.Parse(args[0])!;
TimeSpan Seconds(string name) => TimeSpan.FromSeconds((double)settings[name]!);

using var keys = new SecondkeyClient(new() { RetryFor = Seconds("retry_for"), Lease = Seconds("lease") });
using var http = new HttpClient();

var pay = keys.Gate<Payment, JsonNode?>(
    "pay",
    new() { Destination = "payments", Timeout = Seconds("timeout") },
    async (payment, execution, cancellation) =>
    {
        using var request = new HttpRequestMessage(HttpMethod.Post, $"{settings["destination"]}/pay");
        request.Content = new StringContent(JsonSerializer.Serialize(payment, JsonSerializerOptions.Web));
        request.Headers.Add("Idempotency-Key", execution.OperationId);
        request.Headers.Add("Secondkey-Proof", execution.Proof);
        using var response = await http.SendAsync(request, cancellation);
        return response.IsSuccessStatusCode
            ? await response.Content.ReadFromJsonAsync<JsonNode>(cancellation)
            : throw new RejectedException("The destination refused.");
    });

try
{
    var payment = settings["arguments"].Deserialize<Payment>(JsonSerializerOptions.Web)!;
    var result = await keys.RunAsync((string)settings["run"]!, new(), run => pay(payment));
    Console.WriteLine(JsonSerializer.Serialize(new { outcome = "done", result }));
}
catch (Exception error) when (error is NotRunException or RejectedException)
{
    Console.WriteLine(JsonSerializer.Serialize(new { outcome = (error as NotRunException)?.Code ?? "rejected" }));
}

internal sealed record Payment(string Order, decimal Amount, long Account);
