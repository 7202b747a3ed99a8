using HdrHistogram;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One row's requests from all its slices. A stall that hits one slice in ten is in no median of slices, but shows here.</summary>
internal sealed class RequestTotals
{
    private readonly LongHistogram _latency = Tally.NewHistogram();
    private long _requests;
    private long _errors;
    private long _missed;
    private string? _firstErrors;

    /// <param name="result">What one slice measured.</param>
    /// <param name="isTimed">False for a slice that is too short for its latencies to count.</param>
    public void Add(LoadResult result, bool isTimed)
    {
        _requests += result.Requests + result.ErrorTotal;
        _errors += result.ErrorTotal;
        _missed += result.Missed;
        _firstErrors ??= result.Errors is [{ } first, ..] ? first.Example : null;
        if (isTimed)
            _latency.Add(result.Latency);
    }

    public Pooled? Summarize() => _requests == 0 ? null : new Pooled(_requests, _errors, new Reading().WithLatency(_latency).ByKey()) { Missed = _missed };

    public string? DescribeErrors() => _errors == 0 ? null : $"{Wording.Number(100.0 * _errors / _requests)}% of its requests failed. The first: {_firstErrors}.";

    public bool Exceeds(double errorPercent) => 100.0 * _errors > errorPercent * _requests;
}
