using System.Buffers;
using System.Net;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Testing;

/// <summary>The I/O model of a <see cref="TestConnection"/>: bytes go to a buffer, and it runs when the clock says so.</summary>
internal sealed class TestSocket(Listener listener, Worker worker, TestClock clock, IPEndPoint peer) : Connection(listener)
{
    private readonly long _startedAt = clock.GetTimestamp();
    private volatile bool _isEnqueued;
    private long _due = ServerContext.Never;
    private bool _isSendBlocked;
    private bool _hasToldOfClose;

    public ArrayBufferWriter<byte> Sent { get; } = new();

    /// <summary>How many more bytes the peer takes.</summary>
    public long Room { get; set; } = long.MaxValue;

    /// <summary>On the test's clock.</summary>
    public long Deadline => _due == ServerContext.Never ? _due : _due + _startedAt;

    /// <summary>What a handshake in mid-stream settles.</summary>
    public TlsInfo? DeferredTls { get; init; }

    public bool IsEnqueued => _isEnqueued && State != ConnectionState.Closed;

    /// <summary>Whether the handler has replies to write, for which it needs nothing from the peer.</summary>
    public bool IsWorking => State != ConnectionState.Closed && IsReplyOwed && !HandlerWaitsForInput && !_isSendBlocked;

    public bool WasReset { get; private set; }

    /// <summary>The worker, with its clock brought up to date.</summary>
    public Worker CurrentWorker
    {
        get
        {
            worker.Now = Server.ReadClock();
            return worker;
        }
    }

    public bool TryRun()
    {
        if (State == ConnectionState.Closed) return TryFinishClose();
        if (!_isEnqueued && Deadline > clock.GetTimestamp()) return false;

        _isEnqueued = false;
        BeginScheduledRun();
        Advance(CurrentWorker);
        return true;
    }

    public void EndBlockedSend()
    {
        if (_isSendBlocked) SendCompleted(CurrentWorker, 0);
        _isSendBlocked = false;
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        if (_isSendBlocked || State >= ConnectionState.Lingering || IsHalfClosed) throw new InvalidOperationException("A send beside another, or after FIN.");

        sent = (int)Math.Min(bytes.Count, Room);
        Room -= sent;
        Sent.Write(bytes.AsSpan(0, sent));
        _isSendBlocked = sent < bytes.Count;
        return !_isSendBlocked;
    }

    public override bool TryShutdownSend() => true;

    protected override void CloseSocket(bool reset) => WasReset = reset;

    protected override void Enqueue()
    {
        _isEnqueued = true;
        clock.NoteWork();
    }

    protected override StreamStage CreateTlsStage() => new TestTlsStage(DeferredTls);

    protected override void ArmDeadline(long due) => _due = due;

    protected override IPEndPoint? FindRemoteEndPoint() => peer;

    private bool TryFinishClose()
    {
        if (_hasToldOfClose) return false;

        _hasToldOfClose = true;
        EndBlockedSend();
        if (Handle.ClosedCallbacks is { } callbacks) Task.WaitAny([callbacks], Cleanup.WaitTimeout);
        return true;
    }
}
