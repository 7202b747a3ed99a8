using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Loops.Calls;

/// <summary>
/// A timer that a working loop keeps putting off, once every few milliseconds. That is much cheaper than a monitor
/// that wakes as often to check. Any thread may call it.
/// </summary>
internal sealed class Alarm : IDisposable
{
    private const long Off = long.MinValue;

    private readonly Lock _gate = new();
    private long _due = Off;
    private bool _isDisposed;

    public int Descriptor { get; } = Libc.CreateTimer();

    /// <summary>Sets it for the longest delay, unless it is set for a time between the two already.</summary>
    public void RingBetween(long now, long shortestTicks, long longestTicks)
    {
        long due = Volatile.Read(ref _due);
        if (due >= now + shortestTicks && due <= now + longestTicks) return;

        lock (_gate)
        {
            _due = now + longestTicks;
            if (!_isDisposed) Libc.SetTimer(Descriptor, longestTicks);
        }
    }

    public void Cancel()
    {
        lock (_gate)
        {
            _due = Off;
            if (!_isDisposed) Libc.CancelTimer(Descriptor);
        }
    }

    public void NoteSpent()
    {
        lock (_gate) Interlocked.Exchange(ref _due, Off);
    }

    public void Dispose()
    {
        lock (_gate) _isDisposed = true;
        Libc.Close(Descriptor);
    }
}
