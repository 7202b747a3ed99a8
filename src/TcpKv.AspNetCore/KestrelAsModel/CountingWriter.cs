using System.IO.Pipelines;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>Counts the bytes that pass. It is also the pipe that takes the place of the one it was made from.</summary>
internal sealed class CountingWriter(IDuplexPipe inner) : PipeWriter, IDuplexPipe
{
    public long Written { get; private set; }

    public PipeReader Input => inner.Input;

    public PipeWriter Output => this;

    public override void Advance(int bytes)
    {
        inner.Output.Advance(bytes);
        Written += bytes;
    }

    public override ValueTask<FlushResult> WriteAsync(ReadOnlyMemory<byte> source, CancellationToken cancellationToken = default)
    {
        Written += source.Length;
        return inner.Output.WriteAsync(source, cancellationToken);
    }

    public override Memory<byte> GetMemory(int sizeHint = 0) => inner.Output.GetMemory(sizeHint);

    public override Span<byte> GetSpan(int sizeHint = 0) => inner.Output.GetSpan(sizeHint);

    public override ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default) => inner.Output.FlushAsync(cancellationToken);

    public override void CancelPendingFlush() => inner.Output.CancelPendingFlush();

    public override void Complete(Exception? exception = null) => inner.Output.Complete(exception);
}
