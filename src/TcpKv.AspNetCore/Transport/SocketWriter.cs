using System.Diagnostics;
using TcpKv.AspNetCore.Pipes;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// Sends a connection's output. The thread that flushes does that itself, straight from the pipe's blocks, so it wakes
/// nobody. Only when the socket is full does the engine take over: it gets a small chunk to send, and says when that has left.
/// </summary>
internal sealed class SocketWriter : IOutputSink, IThreadPoolWorkItem
{
    private const int MaxVectors = 64;
    private const int MaxSendsInARow = 8;
    private const int GatherBytes = 64 << 10;
    private const int MaxBytesWithoutYield = 4 << 20;
    private const int GatheringCredit = 8;

    private static readonly long BurstTimestamps = Stopwatch.Frequency / 10_000;

    // On other systems, the engine sends everything.
    private static readonly bool SendsDirectly = Libc.IsSupportedLinux;
    private static readonly int ChunkBytes = SendsDirectly ? 1 << 10 : 64 << 10;

    private readonly TransportHandler _handler;

    // These fields only tune how small flushes are gathered into one send, so races on them do no harm.
    private long _lastSendAt;
    private int _bytesWithoutYield;
    private byte _gatheringCredit;
    private bool _wasBurst;

    private bool _isSendQueued;
    private bool _hasChunkInOutbox;
    private volatile bool _isEngineSending;
    private volatile bool _sendsAtOnce;

    public SocketWriter(TransportHandler handler, Thresholds thresholds)
    {
        _handler = handler;
        Pipe = new OutputPipe(this, thresholds);
    }

    public OutputPipe Pipe { get; }

    /// <summary>The bytes that count against the budget. Those that another thread sends are left out, since the engine never hears that they have left.</summary>
    public long ReportedBytes => _isEngineSending ? Pipe.HeldBytes : 0;

    /// <summary>The application has the socket, and may write to it or shut it down right after a flush.</summary>
    public void StopGathering()
    {
        _sendsAtOnce = true;
        Send();
    }

    /// <summary>Input has arrived, so the next flush is a reply and no part of a burst of flushes.</summary>
    public void NoteInput() => (_lastSendAt, _bytesWithoutYield, _wasBurst) = (0, 0, false);

    public void OnFlushed(long unsentBytes)
    {
        bool isLarge = unsentBytes >= Math.Min(GatherBytes, _handler.Port.Settings.Output.Pause);
        if (_isEngineSending)
        {
            // The engine tells the budget how much the pipe now holds.
            if (isLarge) _handler.Core.Wake();
        }
        else if (isLarge || _sendsAtOnce)
        {
            // A writer whose peer keeps up would otherwise never let go of its thread.
            if (_bytesWithoutYield < MaxBytesWithoutYield) Send();
            else SendFromPool();
        }
        else if (!TryDeferToEndOfCall())
        {
            bool isBurst = _gatheringCredit > 0 || Stopwatch.GetTimestamp() - _lastSendAt < BurstTimestamps;

            // A reply is often two flushes: its body, and the end of its chunks. Waking the pool costs more than the second send.
            if (isBurst && (_wasBurst || PollingThread.Current is null)) SendFromPool();
            else Send();
            (_lastSendAt, _wasBurst) = (Stopwatch.GetTimestamp(), isBurst);
        }
    }

    public void OnCompleted(Exception? error) => _handler.OnOutputCompleted(error);

    /// <summary>Sends what has been flushed, as far as the socket takes it. Any thread may call it.</summary>
    public void Send()
    {
        if (Pipe.BeginSend() is not { IsEmpty: false } unsent) return;

        Continuation writer = SendOrLeaveToEngine(unsent);
        writer.Queue();
        if (_isEngineSending || Pipe.IsClosed) _handler.Core.Wake();
    }

    /// <summary>Goes on with a send that the engine has taken over. The engine's thread calls it. Returns the code that waited for room.</summary>
    public Continuation Continue(ref Outbox outbox)
    {
        if (!_isEngineSending) return default;

        Continuation writer = default;
        if (_hasChunkInOutbox && outbox.UnsentBytes == 0)
        {
            _hasChunkInOutbox = false;
            _isEngineSending = false;
            writer = Pipe.AdvanceSend(0, staysSender: false, out BlockRange unsent);
            if (!unsent.IsEmpty) KeepLatest(ref writer, SendOrLeaveToEngine(unsent));
            // Once the pipe had nothing left, another thread may have become the sender. It wakes the engine if it must.
            if (unsent.IsEmpty || !_isEngineSending) return writer;
        }
        if (!_hasChunkInOutbox) KeepLatest(ref writer, MoveChunk(ref outbox));
        outbox.RequestWritable();
        return writer;
    }

    /// <summary>The connection has closed, so the engine is the pipe's sender no longer. Another thread that is sending drops its own bytes.</summary>
    public void DropUnsent()
    {
        if (_isEngineSending) Pipe.AdvanceSend(0, staysSender: false, out _);
    }

    void IThreadPoolWorkItem.Execute()
    {
        Interlocked.Exchange(ref _isSendQueued, false);
        Send();
    }

    // A writer is released once for each flush, and a thread other than ours may have flushed in between.
    private static void KeepLatest(ref Continuation kept, Continuation next)
    {
        if (next.Callback is null) return;

        kept.Queue();
        kept = next;
    }

    private bool TryDeferToEndOfCall() => _handler.Inline?.IsRunningOnThisThread ?? PollingThread.Current?.TryDefer(this) ?? false;

    // The pool's queue holds the work that will flush next, as HTTP/2's other streams, so one send behind it takes all their bytes.
    // Each flush that finds a send queued renews the credit. If none does, the credit runs out and flushes are sent at once again.
    private void SendFromPool()
    {
        _bytesWithoutYield = 0;
        if (Interlocked.Exchange(ref _isSendQueued, true))
        {
            _gatheringCredit = GatheringCredit;
            return;
        }
        _gatheringCredit = (byte)Math.Max(0, _gatheringCredit - 1);
        ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);
    }

    private Continuation SendOrLeaveToEngine(BlockRange unsent)
    {
        Continuation writer = default;
        long sent = 0;
        int result = 0;
        for (int sends = 0; SendsDirectly && sends < MaxSendsInARow && !unsent.IsEmpty; sends++)
        {
            result = SendOnce(unsent, out long offered);
            sent += Math.Max(result, 0);
            KeepLatest(ref writer, Pipe.AdvanceSend(Math.Max(result, 0), staysSender: false, out unsent));
            if (result < offered) break;
        }
        _bytesWithoutYield = unsent.IsEmpty ? (int)Math.Min(_bytesWithoutYield + sent, MaxBytesWithoutYield) : 0;

        if (!unsent.IsEmpty) _isEngineSending = true;
        if (result < 0 && result != Errno.WouldBlock) _handler.OnSendFailed();
        _handler.CountSent(sent);
        return writer;
    }

    private int SendOnce(BlockRange unsent, out long offered)
    {
        using var lease = new SocketLease(_handler.Core);
        int socket = lease.Descriptor;
        ReadOnlySpan<byte> first = unsent.FirstSpan;
        offered = first.Length;
        if (offered == unsent.Length || unsent.First!.Address == 0) return LinuxSocket.Send(socket, first, isLast: false);

        Span<IoVector> vectors = stackalloc IoVector[MaxVectors];
        vectors[0] = new IoVector(unsent.First.Address + unsent.Start, first.Length);
        int count = 1;
        for (Block block = unsent.First; offered < unsent.Length && count < MaxVectors && block.Following!.Address != 0; count++)
        {
            block = block.Following;
            vectors[count] = new IoVector(block.Address, (nint)Math.Min(block.End, unsent.Length - offered));
            offered += vectors[count].Length;
        }
        return LinuxSocket.Send(socket, vectors[..count]);
    }

    private Continuation MoveChunk(ref Outbox outbox)
    {
        _hasChunkInOutbox = true;
        Continuation writer = Pipe.AdvanceSend(0, staysSender: true, out BlockRange unsent);
        while (!unsent.IsEmpty && outbox.UnsentBytes < ChunkBytes)
        {
            ReadOnlySpan<byte> chunk = unsent.FirstSpan;
            chunk = chunk[..Math.Min(chunk.Length, ChunkBytes - outbox.UnsentBytes)];
            outbox.Write(chunk);
            KeepLatest(ref writer, Pipe.AdvanceSend(chunk.Length, staysSender: true, out unsent));
        }
        return writer;
    }
}
