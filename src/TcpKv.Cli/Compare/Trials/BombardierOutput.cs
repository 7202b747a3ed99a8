using System.Text.Json;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>The result that Bombardier prints as JSON.</summary>
internal sealed record BombardierOutput(
    double TimeTakenSeconds,
    long Req1xx,
    long Req2xx,
    long Req3xx,
    long Req4xx,
    long Req5xx,
    long Others,
    BombardierOutput.Distribution? Latency = null,
    List<BombardierOutput.Error>? Errors = null)
{
    private static readonly JsonSerializerOptions Json = new(JsonSerializerDefaults.Web)
    {
        RespectNullableAnnotations = true,
        RespectRequiredConstructorParameters = true,
    };

    /// <exception cref="ContenderException">The text is no result, or a request failed: Bombardier's exit status tells neither.</exception>
    public static BombardierOutput Parse(string text)
    {
        BombardierOutput output;
        try
        {
            output = JsonSerializer.Deserialize<Document>(text, Json)?.Result ?? throw new JsonException();
        }
        catch (JsonException)
        {
            throw new ContenderException($"Bombardier printed no result: '{string.Concat(text.Trim().Take(200))}'");
        }

        return output.Req2xx > 0 && output.Failures().Sum(kind => kind.Count) == 0 ? output : throw new ContenderException(output.DescribeFailures());
    }

    /// <summary>Bombardier's own rate is a mean of samples, failures included, so the rate is worked out from the counts.</summary>
    public Reading ToReading()
    {
        var reading = new Reading { [Metrics.Rate] = Req2xx / TimeTakenSeconds };
        foreach ((Metric metric, double percentile) in Metrics.Percentiles)
            reading[metric] = Latency?.Percentiles?.GetValueOrDefault(percentile, double.NaN) ?? double.NaN;
        return reading;
    }

    private (long Count, string Kind)[] Failures() => [(Req1xx, "1xx"), (Req3xx, "3xx"), (Req4xx, "4xx"), (Req5xx, "5xx"), (Others, "no reply")];

    private string DescribeFailures()
    {
        var counts = Failures().Where(kind => kind.Count > 0).Prepend((Count: Req2xx, Kind: "2xx"));
        string cause = Errors?.MaxBy(error => error.Count)?.Description ?? "";
        return $"In Bombardier's run, {Wording.List(counts.Select(kind => $"{Wording.Number(kind.Count)} got {kind.Kind}"))}. {cause}".Trim();
    }

    /// <summary>Latencies are in microseconds.</summary>
    internal sealed record Distribution(Dictionary<double, double>? Percentiles = null);

    internal sealed record Error(string Description, long Count);

    private sealed record Document(BombardierOutput Result);
}
