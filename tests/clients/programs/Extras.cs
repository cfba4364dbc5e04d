using System.Text;
using System.Text.Json.Nodes;
using Secondkey;

using var keys = new SecondkeyClient();
var given = JsonNode.Parse(args[0])!;
ResumeEvent Verify(string body) => Webhooks.Verify((string)given[0]!, Encoding.UTF8.GetBytes(body), name => (string?)given[2]![name]);
Console.WriteLine(Verify((string)given[1]!).Approval!.Action.Arguments["id"]);
try { Verify(given[1] + " "); } catch (InvalidWebhookException) { Console.WriteLine("forged"); }

var close = keys.Gate<Ticket, string>(
    "close", new() { Before = async (_, stop) => new { state = await File.ReadAllTextAsync("state", stop) } }, (_, _, _) => Task.FromResult("closed"));
await keys.RunAsync("extras", new() { Contract = new() { Deliverables = ["ticket"], HeartbeatEvery = TimeSpan.FromMinutes(10) } }, async run =>
{
    try { await close(new(1), new CancellationTokenSource(1500).Token); } catch (OperationCanceledException) { Console.WriteLine("stopped"); }
    run.Message("user", "Close it.");
    run.ModelCall("gpt-4.1", inputTokens: 10000, outputTokens: 500, cachedTokens: 9000);
    run.ModelCall("claude-haiku-4-5", inputTokens: 101000, outputTokens: 0, cacheWriteTokens: 100000);
    run.Record("no such type");
    run.Progress("looked");
    run.Wait("stock", "warehouse", DateTimeOffset.UtcNow.AddMinutes(10), "t");
    run.WaitEnded("stock");
    run.Effect("op-1", "verified");
    Console.WriteLine(await close(new(1)));
    run.Deliverable("ticket", true);
});

record Ticket(System.Numerics.BigInteger Id);
