using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>Sends a run's events in the background, so that they never slow or break the agent.</summary>
internal sealed class EventQueue(Channel channel, string runId)
{
    private const int MostQueued = 10_000;
    private const int Batch = 200;

    private readonly List<JsonObject> queued = [];
    private Task? sending;

    public void Add(JsonObject added)
    {
        lock (queued)
        {
            if (queued.Count >= MostQueued && (string?)added["type"] != "finished")
            {
                channel.Options.Log($"Too many events are waiting, so a {added["type"]} event was dropped.");
                return;
            }
            queued.Add(added);
            sending ??= Task.Run(DrainAsync);
        }
    }

    public Task FlushAsync()
    {
        lock (queued)
        {
            return sending ?? Task.CompletedTask;
        }
    }

    private async Task DrainAsync()
    {
        while (Take() is { Length: > 0 } events)
        {
            await SendAsync(events).ConfigureAwait(false);
        }
    }

    private JsonObject[] Take()
    {
        lock (queued)
        {
            var taken = queued.Take(Batch).ToArray();
            queued.RemoveRange(0, taken.Length);
            sending = taken.Length == 0 ? null : sending;
            return taken;
        }
    }

    private async Task SendAsync(JsonObject[] events)
    {
        try
        {
            await channel.PostAsync($"runs/{runId}/events", new { events }).ConfigureAwait(false);
        }
        catch (ApiException refusal) when (refusal.Status is 400 or 413 && events.Length > 1)
        {
            // A batch is stored whole or not at all, so one bad event must not take the others with it.
            foreach (var one in events)
            {
                await SendAsync([one]).ConfigureAwait(false);
            }
        }
        catch (Exception error)
        {
            channel.Options.Log($"{events.Length} run event(s) were not stored: {error.Message}");
        }
    }
}
