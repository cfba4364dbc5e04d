using System.Diagnostics;
using System.Globalization;
using System.Text.Json;
using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>Leave to run an action once or, with no proof, word that it has run before.</summary>
internal sealed record Permit<TArguments>(Approval Approval, TArguments Arguments, string ClaimId, string? Proof);

/// <summary>From a proposal to the go-ahead: propose, wait, apply edits, claim.</summary>
internal sealed class Admission<TArguments>(
    Run run, GatedAction action, string callId, GateOptions<TArguments> options, CancellationToken cancellation)
{
    private const int MostUnattendedReopenings = 3;
    private const double LongPollSeconds = 55;
    private const double EffectPollSeconds = 5;

    private readonly Channel channel = run.Channel;
    private readonly string claimId = Guid.NewGuid().ToString("N");
    private readonly Stopwatch waited = Stopwatch.StartNew();
    private int reopenings;

    public async Task<Permit<TArguments>> AdmitAsync()
    {
        var proposed = await ProposeAsync().ConfigureAwait(false);
        var approval = Read(proposed);
        if (proposed["claim"] is { } grant)
        {
            return new(approval, Typed(action.Arguments), claimId, (string)grant["proof"]!);
        }
        while (true)
        {
            approval = approval.Effect.State == "none" ? await DecisionAsync(approval).ConfigureAwait(false) : approval;
            var (final, arguments) = await EditedAsync(approval).ConfigureAwait(false);
            try
            {
                var before = await BeforeAtClaimAsync(approval, arguments).ConfigureAwait(false);
                var body = new { claimId, run.Epoch, lease = channel.Options.Lease.TotalSeconds, action = final, before };
                var claimed = await PostAsync($"approvals/{approval.Id}/claim", body).ConfigureAwait(false);
                return new(Read(claimed["approval"]), arguments, claimId, (string)claimed["proof"]!);
            }
            catch (ApiException refusal) when (refusal.Problem["approval"] is { } now)
            {
                if (refusal.Code == "already_done")
                {
                    return new(Read(now), arguments, claimId, null);
                }
                approval = await AfterRefusalAsync(refusal, Read(now), approval, arguments).ConfigureAwait(false);
            }
        }
    }

    private async Task<JsonObject> ProposeAsync()
    {
        var arguments = Typed(action.Arguments);
        JsonNode? before;
        try
        {
            before = await BeforeAsync(arguments).ConfigureAwait(false);
        }
        catch (Exception) when (!cancellation.IsCancellationRequested)
        {
            // `Before` may fail on a replay just because the action succeeded, say by deleting the record.
            var path = $"approvals?run={run.Id}&call_id={Uri.EscapeDataString(callId)}&limit=1";
            var page = await channel.GetAsync(path, default, cancellation).ConfigureAwait(false);
            if (page["results"] is JsonArray and [JsonObject earlier] && Read(earlier).Effect.State != "none")
            {
                return earlier;
            }
            throw;
        }
        try
        {
            return await PostAsync("approvals", Proposal(arguments, before)).ConfigureAwait(false);
        }
        catch (ApiException refusal) when (refusal.Status == 409)
        {
            throw Refused(refusal, null);
        }
    }

    private object Proposal(TArguments arguments, JsonNode? before)
    {
        var cost = options.EstimatedCost?.Invoke(arguments);
        return new
        {
            run = run.Key,
            callId,
            run.Epoch,
            run.Options.RequestedBy,
            action,
            before,
            after = channel.ToNode(options.After?.Invoke(arguments)),
            summary = options.Summary?.Invoke(arguments),
            options.Discloses,
            estimatedCost = cost is null ? null : new { amount = cost.Amount.ToString(CultureInfo.InvariantCulture), cost.Currency },
            options.Deadline,
            options.Undoes,
            form = channel.ToNode(options.Form),
            resume = new { run.Options.Runtime, token = run.Options.ResumeToken },
            // An action that policy allows is claimed in the same round trip.
            claim = before is null ? new { claimId, lease = channel.Options.Lease.TotalSeconds } : null,
        };
    }

    private async Task<Approval> DecisionAsync(Approval approval)
    {
        var waiting = $"{action.Tool} is waiting for approval: {approval.Url}";
        if (approval.Status == "pending")
        {
            reopenings = 0;
            channel.Options.Log(waiting);
        }
        while (approval.Status == "pending")
        {
            approval = await PollAsync(approval, "decision", LongPollSeconds, waiting).ConfigureAwait(false);
        }
        return approval.Status == "approved" ? approval : throw Ended(approval);
    }

    private async Task<(GatedAction Action, TArguments Arguments)> EditedAsync(Approval approval)
    {
        try
        {
            var edited = JsonText.Patched(action.Arguments, approval.Changes);
            return (action with { Arguments = edited }, Typed(edited));
        }
        catch (JsonException error) when (approval.Effect.State == "none")
        {
            // Nobody should wait on a request that this call can never use.
            var reason = $"The reviewer's edit does not fit the tool: {error.Message}";
            throw Ended(Read(await PostAsync($"approvals/{approval.Id}/cancel", new { reason }).ConfigureAwait(false)));
        }
    }

    // The round trip shows any value that the type would drop, default or round, so what runs is what was approved.
    private TArguments Typed(JsonObject arguments)
    {
        var typed = arguments.Deserialize<TArguments>(channel.ToolJson)!;
        return JsonNode.DeepEquals(channel.ToNode(typed), arguments)
            ? typed
            : throw new JsonException($"{typeof(TArguments).Name} cannot hold these arguments exactly.");
    }

    private async Task<Approval> AfterRefusalAsync(ApiException refusal, Approval now, Approval claimed, TArguments arguments)
    {
        var movedOn = (now.Status, now.Revision) != (claimed.Status, claimed.Revision);
        return refusal.Code switch
        {
            "in_progress" => await PollAsync(now, "effect", EffectPollSeconds, $"{action.Tool} is being run by another worker.").ConfigureAwait(false),
            "stale_state" or "lapsed" or "authority_revoked" => await ReopenAsync(now, arguments).ConfigureAwait(false),
            "not_approved" or "fingerprint_mismatch" when movedOn => now,
            _ => throw Refused(refusal, now),
        };
    }

    private async Task<Approval> ReopenAsync(Approval approval, TArguments arguments)
    {
        if (++reopenings > MostUnattendedReopenings)
        {
            var message = $"{action.Tool} goes stale as soon as it is approved. Does Before return something new each time?";
            throw new NotRunException(message, "stale_state", approval);
        }
        var state = new { before = await BeforeAsync(arguments).ConfigureAwait(false), after = channel.ToNode(options.After?.Invoke(arguments)) };
        try
        {
            return Read(await PostAsync($"approvals/{approval.Id}/reopen", state).ConfigureAwait(false));
        }
        catch (ApiException refusal) when (refusal.Code == "not_reopenable")
        {
            // Someone else has reopened or closed it.
            return Read(await channel.GetAsync($"approvals/{approval.Id}", default, cancellation).ConfigureAwait(false));
        }
    }

    private async Task<Approval> PollAsync(Approval approval, string until, double mostSeconds, string impatience)
    {
        var left = ((options.Timeout ?? run.Options.Timeout) - waited.Elapsed)?.TotalSeconds ?? mostSeconds;
        if (left <= 0)
        {
            throw new StillPendingException(impatience, approval);
        }
        var held = Math.Min(left, mostSeconds);
        var path = FormattableString.Invariant($"approvals/{approval.Id}?until={until}&wait={held:F3}");
        return Read(await channel.GetAsync(path, TimeSpan.FromSeconds(held), cancellation).ConfigureAwait(false));
    }

    // "There is no such record" is a state too, and the claim must notice when one appears.
    private async Task<JsonNode?> BeforeAsync(TArguments arguments) => options.Before is null
        ? null
        : channel.ToNode(await options.Before(arguments, cancellation).ConfigureAwait(false)) ?? new JsonObject();

    private async Task<JsonNode?> BeforeAtClaimAsync(Approval approval, TArguments arguments)
    {
        try
        {
            return await BeforeAsync(arguments).ConfigureAwait(false);
        }
        catch (Exception) when (approval.Effect.State != "none")
        {
            return null; // The earlier attempt may have removed the record; the claim's refusal says more.
        }
    }

    // Not cancellable once sent: a claim whose reply nobody reads would become an unknown effect.
    private Task<JsonObject> PostAsync(string path, object body)
    {
        cancellation.ThrowIfCancellationRequested();
        return channel.PostAsync(path, body, CancellationToken.None);
    }

    private NotRunException Refused(ApiException refusal, Approval? approval)
    {
        var message = $"{action.Tool} was not run: {refusal.Problem["detail"]}";
        return refusal.Code switch
        {
            "stale_epoch" => new FencedException(message, approval),
            "effect_unknown" => new EffectUnknownException(message, approval),
            "not_approved" => new DeniedException(message, approval),
            _ => new NotRunException(message, refusal.Code, approval),
        };
    }

    private NotRunException Ended(Approval approval)
    {
        var message = $"{action.Tool} was {approval.Status}. {approval.Reason}".TrimEnd();
        return approval.Status switch
        {
            "denied" => new DeniedException(message, approval),
            "expired" => new ExpiredException($"{action.Tool} expired before anyone decided.", approval),
            "cancelled" => new CancelledException(message, approval),
            "superseded" => new SupersededException(message, approval),
            _ => new NotRunException(message, approval.Status, approval),
        };
    }

    private static Approval Read(JsonNode? approval) => approval.Deserialize<Approval>(JsonText.Wire)!;
}
