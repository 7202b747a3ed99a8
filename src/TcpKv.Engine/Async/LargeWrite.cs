namespace TcpKv.Engine.Async;

/// <summary>The caller's own memory on its way to the output, a slice at a time, with pushes held back until the last.</summary>
internal sealed class LargeWrite(Session session, ReadOnlyMemory<byte> bytes)
{
    private const int SliceBytes = 64 * 1024;

    private ReadOnlyMemory<byte> _rest = bytes;
    private bool _holdsPushes;

    public TaskCompletionSource<bool> Written { get; } = new(TaskCreationOptions.RunContinuationsAsynchronously);

    /// <summary>Writes what there is room for. Returns whether that was all.</summary>
    public bool TryFinish(in Outbox outbox)
    {
        // A connection that takes no more output is about to close, which cancels the write.
        if (!outbox.CheckWritable()) return false;

        while (!_rest.IsEmpty && !outbox.IsFull)
        {
            int length = Math.Min(_rest.Length, SliceBytes);
            outbox.Write(_rest.Span[..length]);
            _rest = _rest[length..];
        }

        if (_holdsPushes == _rest.IsEmpty)
        {
            _holdsPushes = !_holdsPushes;
            session.CountPushHolds(_holdsPushes ? +1 : -1);
        }
        if (_rest.IsEmpty) Written.TrySetResult(true);
        else outbox.RequestWritable();
        return _rest.IsEmpty;
    }
}
