using System.IO.Pipelines;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Server.Kestrel.Core.Features;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Models;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>The engine's connection on Kestrel's two pipes.</summary>
internal sealed class KestrelConnection : GuardedConnection
{
    private const int LongestPollMs = 50;

    private static readonly Task<bool> KeepReading = Task.FromResult(true);
    private static readonly Task<bool> StopReading = Task.FromResult(false);

    private readonly ConnectionContext _context;
    private readonly PipeWriter _output;
    private readonly CountingWriter? _wire;
    private TaskCompletionSource<bool>? _pausedReader;
    private bool _hasSentCloseNotify;
    private long _bytesFlushed;

    public KestrelConnection(KestrelModel model, Listener listener, ConnectionContext context)
        : base(model, listener, context.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket)
    {
        _context = context;
        _output = context.Transport.Output;
        KestrelClient client = context.Features.GetRequiredFeature<KestrelClient>();
        client.IsHandedOver = true;
        _wire = client.Wire;
        if (listener.Edge.IsPlain) return;

        TlsInfo? tls = context.Features.Get<ISslStreamFeature>() is { } secured ? listener.Edge.Tls!.Describe(secured.SslStream) : null;
        Stage = new PlainStage(tls) { RemoteEndPoint = client.EndPoint, Proxy = client.Proxy, CountedIn = client.CountedIn };
    }

    public override bool BuffersOutput => true;

    protected override bool IsReceiving => true;

    private bool IsOutputInKernel => Socket.ReadTcpInfo() is not { IsClosed: false } info || info.BytesTaken >= (_wire?.Written ?? _bytesFlushed);

    /// <summary>The result says whether to read: it waits while input is paused, and is false once the connection has closed.</summary>
    public Task<bool> Begin()
    {
        lock (Gate)
        {
            Worker worker = Server.Workers.ForCurrentThread();
            Open(worker);
            return AdvanceForReader(worker);
        }
    }

    /// <summary>Returns what <see cref="Begin"/> does. Past the bounds it leaves input in the pipe, so that Kestrel stops reading.</summary>
    public Task<bool> Consume(in ReadResult read, out long used)
    {
        lock (Gate)
        {
            Worker worker = Server.Workers.ForCurrentThread();
            used = 0;
            foreach (ReadOnlyMemory<byte> segment in read.Buffer)
            {
                if (!WantsInput) break;
                if (!segment.IsEmpty) Receive(worker, segment.Span);
                used += segment.Length;
            }
            if (read.IsCompleted && used == read.Buffer.Length) ReceiveEnd();
            return AdvanceForReader(worker);
        }
    }

    // While we pause, Kestrel reads on into its pipe, where there is no seeing what has come.
    public override bool HasUnreadInput() => _pausedReader is not null || base.HasUnreadInput();

    public void OnConnectionLost() => EndSend(isLost: true);

    protected override void Continue(Worker worker)
    {
        Advance(worker);
        if (WantsInput) ResumeReader(true);
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        sent = bytes.Count;
        bytes.AsSpan().CopyTo(_output.GetSpan(sent));
        _output.Advance(sent);
        _bytesFlushed += _output.UnflushedBytes;

        ValueTask<FlushResult> flush = _output.FlushAsync();
        if (flush.IsCompletedSuccessfully)
        {
            FlushResult result = flush.Result;
            if (result.IsCompleted) _ = EndSendAfterAsync(Task.FromResult(result), count: 0);
            return !result.IsCompleted;
        }
        // Until Kestrel has passed them on they count as unsent, so that the memory budget sees them.
        sent = 0;
        _ = EndSendAfterAsync(flush.AsTask(), bytes.Count);
        return false;
    }

    // Kestrel has no half-close, and doesn't say when its pipe is empty. Linux's count of the bytes that it has taken does.
    // Elsewhere, and on a Unix socket, completing the pipe is all there is: Kestrel sends the rest and closes, without lingering.
    public override bool TryShutdownSend()
    {
        if (_wire is not null && !_hasSentCloseNotify)
        {
            _hasSentCloseNotify = true;
            _ = EndSendAfterCloseNotifyAsync();
            return false;
        }
        if (!OperatingSystem.IsLinux() || Listener.IsUnixSocket)
        {
            (_wire ?? _output).Complete();
            return true;
        }
        if (IsOutputInKernel) return base.TryShutdownSend();

        _ = EndSendOnceInKernelAsync();
        return false;
    }

    // Kestrel closes the socket when the read loop returns.
    protected override void DisposeSocket(bool reset)
    {
        if (reset) _context.Abort();
        _context.Transport.Input.CancelPendingRead();
        ResumeReader(false);
    }

    private Task<bool> AdvanceForReader(Worker worker)
    {
        Advance(worker);
        if (WantsInput) return KeepReading;

        return State == ConnectionState.Closed ? StopReading : (_pausedReader = new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
    }

    private void ResumeReader(bool shouldRead)
    {
        _pausedReader?.SetResult(shouldRead);
        _pausedReader = null;
    }

    private async Task EndSendAfterAsync(Task<FlushResult> flush, int count)
    {
        // The yield keeps the end of a send out of the call that began it.
        await ((Task)flush).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ForceYielding);
        EndSend(isLost: !flush.IsCompletedSuccessfully || flush.Result.IsCompleted, count);
    }

    private async Task EndSendAfterCloseNotifyAsync()
    {
        await KestrelEdge.SendCloseNotifyAsync(_context).ConfigureAwait(ConfigureAwaitOptions.ForceYielding);
        EndSend(isLost: false);
    }

    private async Task EndSendOnceInKernelAsync()
    {
        await Task.Yield();
        for (int delayMs = 1; State != ConnectionState.Closed && !IsOutputInKernel; delayMs = Math.Min(2 * delayMs, LongestPollMs))
            await Task.Delay(delayMs);
        EndSend(isLost: false);
    }

    private void EndSend(bool isLost, int count = 0)
    {
        lock (Gate)
        {
            Worker worker = Server.Workers.ForCurrentThread();
            if (isLost) Abort(worker, CloseReason.ConnectionLost);
            SendCompleted(worker, count);
            Continue(worker);
        }
    }
}
