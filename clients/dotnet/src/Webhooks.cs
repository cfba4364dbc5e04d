using System.Globalization;
using System.Security.Cryptography;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;

namespace Secondkey;

/// <summary>Resumes, which arrive as Standard Webhooks.</summary>
public static class Webhooks
{
    private const string SecretPrefix = "whsec_";
    private const int ToleranceSeconds = 300;

    /// <summary>Check a webhook's signature and age, and read it. The body must be exactly as it arrived.</summary>
    /// <exception cref="InvalidWebhookException">It is not from Secondkey, or is too old.</exception>
    public static ResumeEvent Verify(string secret, ReadOnlySpan<byte> body, Func<string, string?> header, TimeProvider? clock = null)
    {
        var id = header("webhook-id");
        var timestamp = header("webhook-timestamp");
        var now = (clock ?? TimeProvider.System).GetUtcNow().ToUnixTimeSeconds();
        if (string.IsNullOrEmpty(id) || !long.TryParse(timestamp, NumberStyles.None, CultureInfo.InvariantCulture, out var sent))
        {
            throw new InvalidWebhookException("The webhook-id or webhook-timestamp header is missing.");
        }
        if (Math.Abs(now - sent) > ToleranceSeconds)
        {
            throw new InvalidWebhookException("The webhook's timestamp is more than five minutes from now.");
        }
        var key = Convert.FromBase64String(secret.StartsWith(SecretPrefix, StringComparison.Ordinal) ? secret[SecretPrefix.Length..] : secret);
        byte[] signed = [.. Encoding.UTF8.GetBytes($"{id}.{timestamp}."), .. body];
        var expected = Encoding.UTF8.GetBytes($"v1,{Convert.ToBase64String(HMACSHA256.HashData(key, signed))}");
        var offered = (header("webhook-signature") ?? "").Split(' ');
        if (!offered.Any(signature => CryptographicOperations.FixedTimeEquals(Encoding.UTF8.GetBytes(signature), expected)))
        {
            throw new InvalidWebhookException("The webhook's signature is wrong.");
        }
        var message = JsonSerializer.Deserialize<JsonObject>(body, JsonText.Wire)!;
        var data = message["data"] as JsonObject ?? [];
        return new ResumeEvent(id, (string?)message["type"] ?? "", data["approval"].Deserialize<Approval>(JsonText.Wire), (string?)data["resume_token"], data);
    }
}
