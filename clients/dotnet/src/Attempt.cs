using System.Diagnostics;
using System.Text.Json;
using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>From the go-ahead to the report: hold the lease while the tool runs, then say what happened.</summary>
internal sealed class Attempt(Run run, Execution execution, string claimId)
{
    private readonly Channel channel = run.Channel;
    private readonly Stopwatch running = Stopwatch.StartNew();

    private static JsonObject ResultOmitted => new() { ["secondkey"] = "The result was too large to record." };

    /// <summary>What an earlier execution returned or threw.</summary>
    public static TResult Replay<TResult>(Approval approval, JsonSerializerOptions json)
    {
        var result = approval.Effect.Result;
        if (approval.Effect.State == "rejected")
        {
            var said = result as JsonObject;
            throw new RejectedException(said?["message"]?.ToString() ?? "The destination refused.", result: said?["result"]);
        }
        var unusable = new AlreadyDoneException($"{approval.Action.Tool} has already run; no usable result was recorded.", approval);
        try
        {
            return JsonNode.DeepEquals(result, ResultOmitted) ? throw unusable : result.Deserialize<TResult>(json)!;
        }
        catch (JsonException)
        {
            throw unusable;
        }
    }

    public async Task<TResult> PerformAsync<TResult>(Func<Task<TResult>> tool)
    {
        var third = channel.Options.Lease / 3;
        using var renewal = new Timer(_ => _ = RenewAsync(), null, third, third);
        TResult result;
        try
        {
            result = await tool().ConfigureAwait(false);
        }
        catch (RejectedException rejection)
        {
            var said = new JsonObject { ["message"] = rejection.Message, ["result"] = rejection.Result?.DeepClone() };
            var reported = await ReportAsync("rejected", said, rejection).ConfigureAwait(false);
            if (!rejection.Retryable && reported?.Deserialize<Approval>(JsonText.Wire) is { Effect.State: "unknown" } approval)
            {
                throw new EffectUnknownException("The destination refused this attempt, but an earlier one may have taken effect.", approval);
            }
            throw;
        }
        catch (Exception error)
        {
            await ReportAsync("unknown", null, error).ConfigureAwait(false);
            throw;
        }
        await ReportAsync("verified", result, null).ConfigureAwait(false);
        return result;
    }

    // The tool has run, so a failure to report must not look to the caller like a failure of the tool.
    private async Task<JsonObject?> ReportAsync(string state, object? result, Exception? error)
    {
        var retryable = error is RejectedException { Retryable: true };
        JsonObject? reported = null;
        try
        {
            try
            {
                reported = await SendAsync(new { claimId, state, retryable, result = channel.ToNode(result), execution.Reference }).ConfigureAwait(false);
            }
            catch (Exception failure) when (failure is ApiException { Status: 400 or 413 } or not SecondkeyException)
            {
                reported = await SendAsync(new { claimId, state, retryable, result = ResultOmitted }).ConfigureAwait(false);
            }
        }
        catch (SecondkeyException failure)
        {
            channel.Options.Log($"Could not report {execution.Approval.Id} as {state}; reconcile it: {failure.Message}");
        }
        var duration = Math.Max(running.Elapsed.TotalSeconds, 0.001);
        run.Record("tool_call", new { execution.Approval.CallId, execution.Approval.Action.Tool, duration, error = error?.GetType().Name });
        return reported;
    }

    private async Task RenewAsync()
    {
        try
        {
            await SendAsync(new { claimId, state = "attempted" }).ConfigureAwait(false);
        }
        catch (SecondkeyException failure)
        {
            channel.Options.Log($"A lease was not renewed: {failure.Message}");
        }
    }

    private Task<JsonObject> SendAsync(object body) => channel.PostAsync($"approvals/{execution.Approval.Id}/effect", body);
}
