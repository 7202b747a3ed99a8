using TcpKv.Wire;

namespace TcpKv.Client.Calls;

/// <summary>One request and the task that its caller awaits. The result is null for a missing key.</summary>
internal sealed class Call : TaskCompletionSource<byte[]?>
{
    // Asynchronous continuations keep callers' code off the read loop, where it would hold up every other reply.
    public Call(CoTcpRequestCode code, byte[] key, ReadOnlyMemory<byte> value)
        : base(TaskCreationOptions.RunContinuationsAsynchronously)
    {
        (Code, Key, Value, ValueLength) = (code, key, value, value.Length);
        Node = new LinkedListNode<Call>(this);
    }

    public CoTcpRequestCode Code { get; }

    public byte[] Key { get; }

    /// <summary>The expiry of a <see cref="CoTcpRequestCode.WriteExpiring"/>.</summary>
    public CoTcpExpiry Expiry { get; init; }

    /// <summary>The caller's own memory. The call drops its reference before the caller learns that the call has ended.</summary>
    public ReadOnlyMemory<byte> Value { get; private set; }

    public int ValueLength { get; }

    /// <summary>Whether the outcome is decided. The reply may still be on its way, and then goes to nobody.</summary>
    public bool IsCompleted { get; private set; }

    public LinkedListNode<Call> Node { get; }

    public TimeSpan Deadline { get; set; }

    public CancellationTokenRegistration Cancellation { get; set; }

    /// <summary>Returns true, once, to whoever gets to decide the outcome.</summary>
    public bool TryMarkCompleted()
    {
        if (IsCompleted)
            return false;

        (IsCompleted, Value) = (true, default);
        Cancellation.Unregister();
        return true;
    }
}
