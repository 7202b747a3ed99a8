using System.Text.Json;
using System.Text.Json.Serialization;
using HdrHistogram;

namespace TcpKv.Cli.Load;

/// <summary>Carries latencies between processes, as the count of each value. Unlike percentiles, those can be added.</summary>
internal sealed class LatencyConverter : JsonConverter<LongHistogram>
{
    public override LongHistogram Read(ref Utf8JsonReader reader, Type typeToConvert, JsonSerializerOptions options)
    {
        LongHistogram latency = Tally.NewHistogram();
        foreach ((long nanoseconds, long count) in JsonSerializer.Deserialize<Dictionary<long, long>>(ref reader, options)!)
            latency.RecordValueWithCount(nanoseconds, count);
        return latency;
    }

    public override void Write(Utf8JsonWriter writer, LongHistogram value, JsonSerializerOptions options) => JsonSerializer.Serialize(
        writer, value.RecordedValues().ToDictionary(bucket => bucket.ValueIteratedTo, bucket => bucket.CountAtValueIteratedTo), options);
}
