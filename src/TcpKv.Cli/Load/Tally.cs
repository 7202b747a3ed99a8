using HdrHistogram;

namespace TcpKv.Cli.Load;

internal enum ErrorKind
{
    /// <summary>A reply that breaks the protocol, or has the wrong content.</summary>
    WrongReply,

    /// <summary>The server answered with an error of its own.</summary>
    Refused,
    ConnectionLost,
    ConnectFailed,
    TimedOut,
}

/// <summary>How often one kind of error happened, and the first message of that kind.</summary>
internal sealed record ErrorCount(ErrorKind Kind, long Count, string Example)
{
    public static List<ErrorCount> Merge(IEnumerable<ErrorCount> errors) =>
    [
        .. errors.GroupBy(error => error.Kind).OrderBy(kind => kind.Key)
            .Select(kind => kind.First() with { Count = kind.Sum(error => error.Count) }),
    ];

    public override string ToString() => $"{Kind} x {Count:N0}: {Example}";
}

/// <summary>What one thread has seen in a slice. Other threads may read its two totals.</summary>
internal sealed class Tally
{
    private const long LongestLatency = 3600 * Clock.Second;

    private readonly LongHistogram _latency = NewHistogram();
    private readonly Dictionary<ErrorKind, ErrorCount> _errors = [];

    // The replies of one batch share a latency, and go into the histogram together.
    private long _runLatency;
    private long _runLength;

    public long StartedAt { get; set; } = Clock.Now;

    public long Answered { get; private set; }

    public long ErrorTotal { get; private set; }

    public long Missed { get; private set; }

    public long LastAnsweredAt { get; private set; }

    public IEnumerable<ErrorCount> Errors => _errors.Values;

    /// <summary>Latencies in nanoseconds.</summary>
    public LongHistogram Latency
    {
        get
        {
            EndRun();
            return _latency;
        }
    }

    public static LongHistogram NewHistogram() => new(LongestLatency, numberOfSignificantValueDigits: 3);

    public static LongHistogram Sum(IEnumerable<LongHistogram> latencies)
    {
        LongHistogram sum = NewHistogram();
        foreach (LongHistogram latency in latencies)
            sum.Add(latency);
        return sum;
    }

    public void Answer(long dueAt, long now, long count = 1)
    {
        Record(dueAt, now, count);
        Answered += count;
        LastAnsweredAt = now;
    }

    /// <summary>Counts requests that fell due and were never sent. They have waited at least until now.</summary>
    public void Miss(long dueAt, long now, long count)
    {
        Record(dueAt, now, count);
        Missed += count;
    }

    /// <summary>Times requests that were sent and never answered. They have waited at least until now.</summary>
    public void RecordUnanswered(IEnumerable<(long DueAt, int Count)> unanswered, long now)
    {
        foreach ((long dueAt, int count) in unanswered)
            Record(dueAt, now, count);
    }

    public void Fail(ErrorKind kind, string message, int count = 1)
    {
        _errors[kind] = _errors.TryGetValue(kind, out ErrorCount? known) ? known with { Count = known.Count + count } : new(kind, count, message);
        ErrorTotal += count;
    }

    private void Record(long dueAt, long now, long count)
    {
        // A request left over from an earlier slice doesn't count the pause between the two as latency.
        long latency = now - Math.Max(dueAt, StartedAt);
        if (latency != _runLatency)
        {
            EndRun();
            _runLatency = latency;
        }

        _runLength += count;
    }

    private void EndRun()
    {
        if (_runLength > 0)
            _latency.RecordValueWithCount(Math.Clamp(_runLatency, 0, LongestLatency), _runLength);
        _runLength = 0;
    }
}
