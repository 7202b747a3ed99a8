namespace TcpKv.Client;

/// <summary>The messages that a server will never take, for the errors that name them. Not thread-safe.</summary>
internal sealed class RefusedMessages(ServerAddress server)
{
    private const int MaxNamed = 100;

    private readonly Queue<(ulong Id, int PayloadBytes)> _latest = new();

    public long Count { get; private set; }

    /// <summary>How many of them some call has thrown for.</summary>
    public long Reported { get; private set; }

    public void Add(ulong id, int payloadBytes)
    {
        if (_latest.Count == MaxNamed)
            _latest.Dequeue();

        _latest.Enqueue((id, payloadBytes));
        Count++;
    }

    /// <summary>Returns the error for the refusals after the first <paramref name="known"/> ones, or null if there are none.</summary>
    public TcpKvServerException? ReportAfter(long known)
    {
        long count = Count - known;
        if (count == 0)
            return null;

        Reported = Count;
        IEnumerable<string> names = _latest.TakeLast((int)Math.Min(count, MaxNamed)).Select(message => $"id {message.Id} ({message.PayloadBytes} bytes)");
        string others = count > MaxNamed ? $", and {count - MaxNamed} earlier ones" : "";
        return new TcpKvServerException(
            server, $"{server} refuses a payload over its MaxValueBytes, so these messages were not delivered: {string.Join(", ", names)}{others}.");
    }
}
