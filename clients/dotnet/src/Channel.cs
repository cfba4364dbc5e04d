using System.Diagnostics;
using System.Net.Http.Headers;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>HTTP with retries. Every route that the client uses is safe to repeat.</summary>
internal sealed class Channel : IDisposable
{
    private static readonly TimeSpan ReplyTimeout = TimeSpan.FromSeconds(30);
    private static readonly TimeSpan LongestRetryAfter = TimeSpan.FromMinutes(5);
    private const double LongestBackoffSeconds = 3;

    private readonly HttpClient http;

    public Channel(SecondkeyOptions options)
    {
        if (!Uri.TryCreate($"{options.Url?.Trim().TrimEnd('/')}/api/v1/", UriKind.Absolute, out var root) || root.Scheme is not ("http" or "https"))
        {
            throw new SecondkeyException("Set SECONDKEY_URL to the server's http(s) address.");
        }
        if (string.IsNullOrWhiteSpace(options.Token))
        {
            throw new SecondkeyException("Set SECONDKEY_TOKEN to an agent's token.");
        }
        Options = options;
        ToolJson = JsonText.ForTools(options.Json);
        var handler = options.Handler ?? new SocketsHttpHandler { AllowAutoRedirect = false };
        http = new HttpClient(handler, options.Handler is null) { BaseAddress = root, Timeout = Timeout.InfiniteTimeSpan };
        http.DefaultRequestHeaders.Authorization = new AuthenticationHeaderValue("Bearer", options.Token.Trim());
    }

    public SecondkeyOptions Options { get; }

    public JsonSerializerOptions ToolJson { get; }

    public Task<JsonObject> GetAsync(string path, TimeSpan held, CancellationToken cancellation) =>
        SendAsync(path, null, held, cancellation);

    public Task<JsonObject> PostAsync(string path, object body, CancellationToken cancellation = default) =>
        SendAsync(path, JsonSerializer.Serialize(body, JsonText.Wire), TimeSpan.Zero, cancellation);

    public JsonNode? ToNode(object? value) => JsonSerializer.SerializeToNode(value, ToolJson);

    public void Dispose() => http.Dispose();

    private async Task<JsonObject> SendAsync(string path, string? body, TimeSpan held, CancellationToken cancellation)
    {
        // Timed from the first failure, since a long poll may have been held for a while before it.
        Stopwatch? failing = null;
        for (var backoff = 0.1; ; backoff = Math.Min(backoff * 2, LongestBackoffSeconds))
        {
            var (reply, failure, asked) = await AttemptAsync(path, body, held, cancellation).ConfigureAwait(false);
            if (reply is not null)
            {
                return reply;
            }
            failing ??= Stopwatch.StartNew();
            if (failing.Elapsed >= Options.RetryFor || asked > LongestRetryAfter)
            {
                throw new UnreachableException($"Secondkey at {Options.Url} cannot be reached ({failure}).");
            }
            var pause = TimeSpan.FromSeconds(backoff * (1 + Random.Shared.NextDouble()) / 2);
            await Task.Delay(asked > pause ? asked : pause, cancellation).ConfigureAwait(false);
        }
    }

    private async Task<(JsonObject? Reply, string Failure, TimeSpan RetryAfter)> AttemptAsync(
        string path, string? body, TimeSpan held, CancellationToken cancellation)
    {
        using var limit = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        limit.CancelAfter(ReplyTimeout + held);
        using var request = new HttpRequestMessage(body is null ? HttpMethod.Get : HttpMethod.Post, path);
        request.Content = body is null ? null : new StringContent(body, Encoding.UTF8, "application/json");
        try
        {
            using var response = await http.SendAsync(request, limit.Token).ConfigureAwait(false);
            var status = (int)response.StatusCode;
            if (status is 408 or 429 or 500 or 502 or 503 or 504)
            {
                var asked = response.Headers.RetryAfter;
                return (null, $"HTTP {status}", asked?.Delta ?? asked?.Date - DateTimeOffset.UtcNow ?? TimeSpan.Zero);
            }
            return (Read(status, await response.Content.ReadAsStringAsync(limit.Token).ConfigureAwait(false)), "", default);
        }
        catch (Exception error) when (error is HttpRequestException or OperationCanceledException)
        {
            cancellation.ThrowIfCancellationRequested();
            return (null, error.Message, default);
        }
    }

    private static JsonObject Read(int status, string text)
    {
        JsonObject? body;
        try
        {
            body = JsonSerializer.Deserialize<JsonObject>(text, JsonText.Wire);
        }
        catch (JsonException)
        {
            body = null;
        }
        var detail = $"The server answered {status} without JSON. Is SECONDKEY_URL right?";
        return body is not null && status < 300
            ? body
            : throw new ApiException(status, body ?? new JsonObject { ["code"] = "unexpected_reply", ["detail"] = detail });
    }
}
