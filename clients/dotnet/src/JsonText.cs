using System.Buffers;
using System.Globalization;
using System.Numerics;
using System.Text;
using System.Text.Json;
using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

namespace Secondkey;

/// <summary>JSON for the wire and for the user's types. Numbers keep every digit.</summary>
internal static class JsonText
{
    public static readonly JsonSerializerOptions Wire = new()
    {
        PropertyNamingPolicy = JsonNamingPolicy.SnakeCaseLower,
        DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull,
        MaxDepth = 128,
    };

    public static JsonSerializerOptions ForTools(JsonSerializerOptions? given)
    {
        var options = given is null ? new() { PropertyNamingPolicy = JsonNamingPolicy.CamelCase } : new JsonSerializerOptions(given);
        options.Converters.Add(new BigIntegerConverter());
        return options;
    }

    /// <summary>The same text for equal values, whatever the order of their keys.</summary>
    public static string Stable(JsonNode? node) => node switch
    {
        JsonObject members => "{" + string.Join(",", members
            .OrderBy(member => member.Key, StringComparer.Ordinal)
            .Select(member => $"{JsonSerializer.Serialize(member.Key)}:{Stable(member.Value)}")) + "}",
        JsonArray items => "[" + string.Join(",", items.Select(Stable)) + "]",
        _ => node?.ToJsonString() ?? "null",
    };

    /// <summary>Apply a reviewer's changes to a copy.</summary>
    public static JsonObject Patched(JsonObject original, IEnumerable<Change> changes)
    {
        var holder = new JsonObject { ["root"] = original.DeepClone() };
        foreach (var change in changes)
        {
            var parts = $"root{change.Path}".Split('/').Select(part => part.Replace("~1", "/").Replace("~0", "~")).ToArray();
            var parent = parts[..^1].Aggregate<string, JsonNode?>(holder, Child);
            Apply(change, parent, parts[^1]);
        }
        return (JsonObject)holder["root"]!.DeepClone();
    }

    private static JsonNode? Child(JsonNode? parent, string key) =>
        parent is JsonArray items ? items[int.Parse(key, CultureInfo.InvariantCulture)] : parent?[key];

    private static void Apply(Change change, JsonNode? parent, string key)
    {
        if (parent is JsonArray items)
        {
            var index = key == "-" ? items.Count : int.Parse(key, CultureInfo.InvariantCulture);
            if (change.Op != "add")
            {
                items.RemoveAt(index);
            }
            if (change.Op != "remove")
            {
                items.Insert(index, change.Value?.DeepClone());
            }
        }
        else if (parent is not JsonObject members)
        {
            throw new JsonException($"Cannot {change.Op} at {change.Path}.");
        }
        else if (change.Op == "remove")
        {
            members.Remove(key);
        }
        else
        {
            members[key] = change.Value?.DeepClone();
        }
    }

    private sealed class BigIntegerConverter : JsonConverter<BigInteger>
    {
        public override BigInteger Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options)
        {
            var digits = Encoding.UTF8.GetString(reader.HasValueSequence ? reader.ValueSequence.ToArray() : reader.ValueSpan);
            return reader.TokenType == JsonTokenType.Number && BigInteger.TryParse(digits, CultureInfo.InvariantCulture, out var value)
                ? value
                : throw new JsonException("An integer was expected.");
        }

        public override void Write(Utf8JsonWriter writer, BigInteger value, JsonSerializerOptions options) =>
            writer.WriteRawValue(value.ToString(CultureInfo.InvariantCulture));
    }
}
