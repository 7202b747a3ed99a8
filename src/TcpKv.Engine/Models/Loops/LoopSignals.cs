using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.Engine.Models.Loops;

/// <summary>
/// What wakes a loop besides its sockets: another thread, and the clock. Both descriptors are watched edge-triggered,
/// so neither is ever read. A timer descriptor, unlike a time-out on the wait, costs nothing while it stays as it is.
/// </summary>
internal sealed class LoopSignals : IWakeable, IDisposable
{
    private readonly Lock _gate = new();
    private long _timerDue = ServerContext.Never;
    private int _isWakePending;
    private bool _isDisposed;

    public int WakeDescriptor { get; } = Libc.CreateEvent();

    public int TimerDescriptor { get; } = Libc.CreateTimer();

    /// <summary>The loop's threads, if it has several.</summary>
    public PollingThreads? Threads { get; set; }

    public bool IsWakePending => Volatile.Read(ref _isWakePending) != 0;

    /// <summary>Any thread may call it, even after the loop has ended.</summary>
    public void Wake()
    {
        if (Interlocked.Exchange(ref _isWakePending, 1) != 0) return;

        // A thread of the loop's own comes back to it after its call, and in a batch the thread on the timer covers for one that doesn't.
        if (Threads is not { IsBatching: true } || PollingThread.Current?.Set != Threads) Signal();
    }

    /// <summary>Wakes a thread that waits on the loop, whether or not a wake is pending.</summary>
    public void Signal()
    {
        lock (_gate)
        {
            if (!_isDisposed) Libc.Signal(WakeDescriptor);
        }
    }

    /// <summary>Makes a wake pending with no system call. The caller must see to it that a round follows.</summary>
    public void NoteWorkLeft() => Interlocked.Exchange(ref _isWakePending, 1);

    /// <summary>Whether <see cref="Wake"/> was called since the last time this was.</summary>
    public bool TakeWake() => Volatile.Read(ref _isWakePending) != 0 && Interlocked.Exchange(ref _isWakePending, 0) != 0;

    /// <summary>Makes sure of a wake-up at <paramref name="due"/> or before. The loop has handled all that was due by <paramref name="handledUntil"/>.</summary>
    public void WakeBy(long due, long handledUntil, ServerContext server)
    {
        if (_timerDue <= handledUntil) _timerDue = ServerContext.Never;
        if (due >= _timerDue) return;

        _timerDue = due;
        // One tick more covers the rounding of the clock: a wake-up just before the deadline would be the last.
        Libc.SetTimer(TimerDescriptor, due - server.ReadClock() + 1);
    }

    public void Dispose()
    {
        lock (_gate) _isDisposed = true;
        Libc.Close(WakeDescriptor);
        Libc.Close(TimerDescriptor);
    }
}
