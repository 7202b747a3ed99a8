using System.Diagnostics.CodeAnalysis;

namespace TcpKv.Client.Calls;

internal delegate Codec CodecFactory(CallTable calls, KeyValueClientOptions options);

/// <summary>
/// A protocol's side of one connection: it turns calls into bytes and matches replies to them. It has no socket and
/// no clock, and the connection's lock guards it.
/// </summary>
internal abstract class Codec
{
    /// <summary>The room that <see cref="WriteRequests"/> is given. A call waits behind at most this much of others' large values.</summary>
    public const int BatchBytes = 64 * 1024;

    public abstract string ProtocolName { get; }

    protected Queue<Call> Unsent { get; } = new();

    public void Enqueue(Call call) => Unsent.Enqueue(call);

    /// <summary>Writes as many waiting requests as fit, and returns their length. That is 0 only if none is waiting.</summary>
    public abstract int WriteRequests(Span<byte> destination);

    /// <summary>Handles the whole frames at the start of the input, and returns their length.</summary>
    /// <exception cref="InvalidDataException">The protocol doesn't allow them. The message names what was sent.</exception>
    public abstract int ReadReplies(ReadOnlySpan<byte> input);

    /// <summary>Takes the next call that its caller still wants. One that ended while it waited here is never sent.</summary>
    protected static bool TryDequeuePending(Queue<Call> queue, [NotNullWhen(true)] out Call? call)
    {
        while (queue.TryDequeue(out call) && call.IsCompleted)
            CallTable.Remove(call);

        return call is not null;
    }
}
