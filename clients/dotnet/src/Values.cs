using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>What is approved and what runs.</summary>
public sealed record GatedAction(string Tool, JsonObject Arguments, string? Destination);

public sealed record Effect(string State, string OperationId, JsonNode? Result);

/// <summary>One step of a reviewer's edit: <c>add</c>, <c>remove</c> or <c>replace</c>.</summary>
public sealed record Change(string Op, string Path, JsonNode? Value);

/// <summary>A request as the server last described it.</summary>
public sealed record Approval
{
    public required string Id { get; init; }

    public required string Url { get; init; }

    public required string Run { get; init; }

    public required string RunId { get; init; }

    public required string CallId { get; init; }

    public required string Title { get; init; }

    public required string Status { get; init; }

    public string? Reason { get; init; }

    public string? ReasonCode { get; init; }

    public required GatedAction Action { get; init; }

    public required string Fingerprint { get; init; }

    public int Revision { get; init; }

    public required IReadOnlyList<Change> Changes { get; init; }

    public JsonNode? Answer { get; init; }

    public DateTimeOffset Deadline { get; init; }

    public required Effect Effect { get; init; }
}

/// <summary>What a gated tool is given beside its arguments.</summary>
public sealed class Execution
{
    internal Execution(Approval approval, string proof) => (Approval, Proof) = (approval, proof);

    /// <summary>The same on every attempt at this action: use it as the destination's idempotency key.</summary>
    public string OperationId => Approval.Effect.OperationId;

    /// <summary>For a destination that demands one, in the <c>Secondkey-Proof</c> header.</summary>
    public string Proof { get; }

    public Approval Approval { get; }

    /// <summary>Set it to record the destination's own id for what was done.</summary>
    public string? Reference { get; set; }
}

/// <summary>One delivery to a runtime. <c>Id</c> is the same on every attempt: use it to drop repeats.</summary>
public sealed record ResumeEvent(string Id, string Type, Approval? Approval, string? ResumeToken, JsonObject Data);
