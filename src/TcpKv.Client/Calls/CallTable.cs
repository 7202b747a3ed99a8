using System.Text;

namespace TcpKv.Client.Calls;

/// <summary>
/// The calls of one connection, and how each ends. All have the same time-out, so a list in order of arrival is in
/// order of deadline too, and one timer serves them all. The connection's lock guards it.
/// </summary>
internal sealed class CallTable(ServerAddress server, KeyValueClientOptions options)
{
    /// <summary>The shortest wait for the reply to an abandoned call, after which the connection counts as dead.</summary>
    public static readonly TimeSpan MinLateReplyTimeout = TimeSpan.FromSeconds(5);

    private readonly long _createdAt = options.Time.GetTimestamp();
    private readonly LinkedList<Call> _waiting = [];
    private readonly LinkedList<Call> _abandoned = [];

    public ServerAddress Server => server;

    /// <summary>
    /// Calls with a good reply. The read loop, which alone uses this list, completes them once it has left the lock,
    /// because their callers take the lock again at once for their next calls.
    /// </summary>
    public List<(Call Call, byte[]? Value)> Answered { get; } = [];

    public int Count => _waiting.Count + _abandoned.Count;

    public TimeSpan Now => options.Time.GetElapsedTime(_createdAt);

    /// <summary>When <see cref="Expire"/> next has something to do, or <see cref="TimeSpan.MaxValue"/>.</summary>
    public TimeSpan NextDeadline => new(Math.Min(FirstDeadline(_waiting).Ticks, FirstDeadline(_abandoned).Ticks));

    public void Add(Call call) => Append(_waiting, call, options.Timeout);

    public void Answer(Call call, byte[]? value)
    {
        if (call.TryMarkCompleted())
            Answered.Add((call, value));

        Remove(call);
    }

    public void Refuse(Call call, ReadOnlySpan<byte> utf8Reason)
    {
        Remove(call);
        if (call.TryMarkCompleted())
            call.SetException(new TcpKvServerException(server, $"{server} refused the request: {Printable(utf8Reason)}"));
    }

    /// <summary>Ends the call for its caller. It keeps its slot, and its id, until the codec is done with it.</summary>
    public void Abandon(Call call, Exception error)
    {
        if (TryAbandon(call))
            call.SetException(error);
    }

    public void Cancel(Call call, CancellationToken token)
    {
        if (TryAbandon(call))
            call.SetCanceled(token);
    }

    /// <summary>Removes a completed call for which no reply is due.</summary>
    public static void Remove(Call call) => call.Node.List?.Remove(call.Node);

    /// <summary>Times out the calls that are due. Returns false if the server is so far behind that it must be gone.</summary>
    public bool Expire(string hint)
    {
        TimeSpan now = Now;
        while (FirstDeadline(_waiting) <= now)
        {
            string message = $"No reply from {server} in {options.Timeout.TotalMilliseconds:0} ms.{hint}";
            Abandon(_waiting.First!.Value, new TcpKvTimeoutException(server, message));
        }

        return FirstDeadline(_abandoned) > now;
    }

    /// <summary>Each call gets an exception of its own, since throwing one writes its stack trace.</summary>
    public void FailAll(Func<Exception> createError)
    {
        while (_waiting.First is { Value: var call })
            Abandon(call, createError());

        _abandoned.Clear();
    }

    private static TimeSpan FirstDeadline(LinkedList<Call> calls) => calls.First?.Value.Deadline ?? TimeSpan.MaxValue;

    private static string Printable(ReadOnlySpan<byte> utf8) =>
        PeerText.Printable(Encoding.UTF8.GetString(utf8[..Math.Min(utf8.Length, PeerText.MaxLength)]));

    private bool TryAbandon(Call call)
    {
        if (!call.TryMarkCompleted())
            return false;

        Remove(call);
        bool isLongEnough = options.Timeout > MinLateReplyTimeout || options.Timeout == Timeout.InfiniteTimeSpan;
        Append(_abandoned, call, isLongEnough ? options.Timeout : MinLateReplyTimeout);
        return true;
    }

    private void Append(LinkedList<Call> calls, Call call, TimeSpan limit)
    {
        call.Deadline = limit == Timeout.InfiniteTimeSpan ? TimeSpan.MaxValue : Now + limit;
        calls.AddLast(call.Node);
    }
}
