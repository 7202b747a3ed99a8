using System.IO.Pipelines;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>Counts the bytes that pass. It is also the pipe that takes the place of the one it was made from.</summary>
internal sealed class CountingWriter(IDuplexPipe inner) : PipeWriter, IDuplexPipe
{
    public long Written { get; private set; }

    /// <summary>While it is set, it sees what <c>SslStream</c> writes, and may hold it.</summary>
    public ClientCheck? ClientCheck { get; set; }

    public PipeReader Input => inner.Input;

    public PipeWriter Output => this;

    public override void Advance(int bytes)
    {
        inner.Output.Advance(bytes);
        Written += bytes;
    }

    public override ValueTask<FlushResult> WriteAsync(ReadOnlyMemory<byte> source, CancellationToken cancellationToken = default)
    {
        if (ClientCheck?.TryHold(source.Span) == true) return default;

        Written += source.Length;
        return inner.Output.WriteAsync(source, cancellationToken);
    }

    public async ValueTask EndClientCheckAsync()
    {
        if (ClientCheck is not { } check) return;

        ClientCheck = null;
        await WriteAsync(check.TakeLastFlight());
    }

    public override Memory<byte> GetMemory(int sizeHint = 0) => inner.Output.GetMemory(sizeHint);

    public override Span<byte> GetSpan(int sizeHint = 0) => inner.Output.GetSpan(sizeHint);

    public override ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default) => inner.Output.FlushAsync(cancellationToken);

    public override void CancelPendingFlush() => inner.Output.CancelPendingFlush();

    public override void Complete(Exception? exception = null) => inner.Output.Complete(exception);
}
