using System.Diagnostics;
using System.Threading.Tasks.Sources;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// What an <c>SslStream</c> takes for its socket. It reads the one record that it was last fed, and waits for the next.
/// Whoever feeds it runs the waiting code there and then. One thread at a time may use it.
/// </summary>
internal sealed class RecordStream(Action<ReadOnlySpan<byte>> output) : Stream, IValueTaskSource<int>
{
    private ManualResetValueTaskSourceCore<int> _read;
    private Memory<byte> _readInto;
    private ReadOnlyMemory<byte> _record;
    private volatile bool _isWaiting;

    public Action<ReadOnlySpan<byte>> Output { get; set; } = output;

    public bool IsWaiting => _isWaiting;

    /// <summary>Whether some of the record is still unread.</summary>
    public bool HasInput => !_record.IsEmpty;

    public override bool CanRead => true;

    public override bool CanWrite => true;

    public override bool CanSeek => false;

    public override long Length => throw new NotSupportedException();

    public override long Position
    {
        get => throw new NotSupportedException();
        set => throw new NotSupportedException();
    }

    /// <param name="record">It must stay in place while <see cref="HasInput"/>.</param>
    public void Feed(ReadOnlyMemory<byte> record)
    {
        Debug.Assert(!HasInput, "The last record hasn't been read.");
        _record = record;
        if (!_isWaiting) return;

        _isWaiting = false;
        int count = Take(_readInto.Span);
        _readInto = default;
        _read.SetResult(count);
    }

    /// <summary>Ends the read that is waiting, if any, so that an unfinished handshake frees its memory now.</summary>
    public void CancelRead()
    {
        if (!_isWaiting) return;

        _isWaiting = false;
        _readInto = default;
        _read.SetException(new OperationCanceledException());
    }

    public override ValueTask<int> ReadAsync(Memory<byte> buffer, CancellationToken cancellationToken = default)
    {
        if (HasInput) return new ValueTask<int>(Take(buffer.Span));

        _read.Reset();
        _readInto = buffer;
        _isWaiting = true;
        return new ValueTask<int>(this, _read.Version);
    }

    public override void Write(ReadOnlySpan<byte> buffer) => Output(buffer);

    public override void Write(byte[] buffer, int offset, int count) => Write(buffer.AsSpan(offset, count));

    public override ValueTask WriteAsync(ReadOnlyMemory<byte> buffer, CancellationToken cancellationToken = default)
    {
        Write(buffer.Span);
        return default;
    }

    public override void Flush()
    {
    }

    public override Task FlushAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public override int Read(byte[] buffer, int offset, int count) => throw new NotSupportedException();

    public override long Seek(long offset, SeekOrigin origin) => throw new NotSupportedException();

    public override void SetLength(long value) => throw new NotSupportedException();

    int IValueTaskSource<int>.GetResult(short token) => _read.GetResult(token);

    ValueTaskSourceStatus IValueTaskSource<int>.GetStatus(short token) => _read.GetStatus(token);

    void IValueTaskSource<int>.OnCompleted(Action<object?> continuation, object? state, short token, ValueTaskSourceOnCompletedFlags flags) =>
        _read.OnCompleted(continuation, state, token, flags);

    private int Take(Span<byte> buffer)
    {
        int count = Math.Min(buffer.Length, _record.Length);
        _record.Span[..count].CopyTo(buffer);
        _record = count == _record.Length ? default : _record[count..];
        return count;
    }
}
