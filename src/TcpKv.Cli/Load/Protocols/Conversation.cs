using System.Buffers;
using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>One connection's side of a protocol: it writes requests, and checks each reply against its request.</summary>
/// <remarks>
/// The loops over requests are compiled in full at once. On one core the runtime takes seconds to optimize hot code by
/// itself, and a short run would measure the client.
/// </remarks>
internal abstract class Conversation
{
    /// <summary>Requests written and not yet answered.</summary>
    public int InFlight { get; protected set; }

    /// <summary>Requests answered so far, refusals included.</summary>
    public long Replies { get; private set; }

    /// <summary>Whether the server takes no more requests on this socket, so that the conversation needs another.</summary>
    public bool MustReconnect { get; protected set; }

    /// <summary>False until the steps that come before the requests are done.</summary>
    public virtual bool HasFinishedConnectSteps => true;

    /// <summary>The connect step that waits for its reply.</summary>
    public virtual string? AwaitedStep => null;

    /// <summary>When the requests in flight fell due.</summary>
    public abstract IEnumerable<(long DueAt, int Count)> Unanswered { get; }

    public static Conversation For(Workload workload, KeySpace keys, int connection = 0) => workload.Protocol switch
    {
        LoadProtocol.Script => new ScriptConversation(workload.Script!, keys, workload.FirstConnection + connection),
        LoadProtocol.Http => new HttpConversation(workload.Http!, keys.Random),
        LoadProtocol.Kv => new KvLoadConversation(keys),
        LoadProtocol.CoTcp => new CoTcpConversation(keys),
        LoadProtocol.Ingest => new IngestConversation(keys),
        _ => new HeartbeatConversation(keys, workload.KeepAlive),
    };

    /// <summary>Writes as many of the connect steps as need no further reply.</summary>
    public virtual void WriteConnectSteps(ArrayBufferWriter<byte> output)
    {
    }

    /// <summary>Writes requests whose latency counts from <paramref name="dueAt"/>.</summary>
    public abstract void WriteRequests(ArrayBufferWriter<byte> output, int count, long dueAt);

    /// <summary>Checks and tallies the whole replies at the start of the input, and gives the bytes that they took.</summary>
    /// <exception cref="ReplyException">The connection can't go on.</exception>
    public abstract int ReadReplies(ReadOnlySpan<byte> input, long now, Tally tally);

    /// <summary>The server has closed the connection. Gives whether that is how the protocol ends a reply.</summary>
    public virtual bool TryCompleteReplyAtClose(long now, Tally tally) => false;

    /// <summary>The socket is lost. Gives whether the protocol lets the conversation go on over another, and tallies what that costs.</summary>
    public virtual bool TryRecoverFromDisconnect(string cause, Tally tally) => false;

    /// <summary>The socket has been closed. Writes the requests that must be sent again on the next socket.</summary>
    public virtual void WriteRetries(ArrayBufferWriter<byte> output)
    {
    }

    /// <summary>A server's bytes as one line that is safe to print.</summary>
    public static string Quote(ReadOnlySpan<byte> bytes) =>
        $"'{PlainText.Of(Encoding.UTF8.GetString(bytes[..Math.Min(bytes.Length, byte.MaxValue)]))}'";

    protected static ReplyException WrongValue(ReadOnlySpan<byte> expected, ReadOnlySpan<byte> actual) =>
        new($"Expected {Quote(expected)} and got {Quote(actual)}");

    protected static ReplyException Unrequested() => new("A reply came that no request was waiting for");

    protected void Retire(int count = 1)
    {
        InFlight -= count;
        Replies += count;
    }
}

/// <summary>A reply after which the connection is of no more use.</summary>
internal sealed class ReplyException(string message, ErrorKind kind = ErrorKind.WrongReply) : Exception(message)
{
    public ErrorKind Kind => kind;
}
