using System.Diagnostics;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Async;

/// <summary>One wait of a thread that has blocked in an async handler's code. Results are those of <see cref="SynchronizationContext.Wait"/>.</summary>
internal sealed class BlockingWait(Func<int, int> waitForMs, int timeoutMs)
{
    private const int SliceMs = 20;

    // Far longer than a lock is held, unless its holder is itself waiting for one of this thread's continuations.
    private const int LockMs = 1000;

    // The wait may be for something else, so this is generous, but it ends before the watchdog calls the server unhealthy.
    private static readonly TimeSpan DeadlockAfter = TimeSpan.FromSeconds(3);

    private readonly long _startedAt = Stopwatch.GetTimestamp();

    private TimeSpan Elapsed => Stopwatch.GetElapsedTime(_startedAt);

    private int RemainingMs => timeoutMs == Timeout.Infinite ? timeoutMs : (int)Math.Max(0, timeoutMs - (long)Elapsed.TotalMilliseconds);

    /// <summary>
    /// The runtime reports a contended lock like any other wait. Locks hide in loggers and pools, and a handler doesn't expect
    /// its own continuations to run in the middle of such a call, so a lock is waited for with nothing else going on.
    /// </summary>
    public int? TryFinishAsLock() => IsForLock() ? TryFinishWithin(LockMs) : null;

    public int Finish() => waitForMs(RemainingMs);

    /// <summary>Waits, and meanwhile does what it can of the work that this thread is keeping from being done.</summary>
    /// <exception cref="InvalidOperationException">The wait seems to be for work that only this thread can do.</exception>
    public int FinishOnConnectionThread(Session session)
    {
        PendingContinuations? neighbours = session.Continuations;
        TimeSpan lastTimerAt = default, lastFreeAt = default;
        while (true)
        {
            if (TryFinishWithin(SliceMs) is { } result) return result;

            session.ReleaseWritersWhileBlocked();
            neighbours?.OffloadAll();
            if (neighbours?.TryFireTimer(Elapsed - lastTimerAt) == true) lastTimerAt = Elapsed;
            if (!session.WaitsForConnection) lastFreeAt = Elapsed;
            if (timeoutMs == Timeout.Infinite && Elapsed - lastFreeAt > DeadlockAfter && !IsForLock())
            {
                throw new InvalidOperationException(
                    "The handler has blocked its connection's thread while a copy, a handshake or a write of its session needs that thread. Await the task.");
            }
        }
    }

    // Only the stack tells. If a runtime renames these methods, its locks count as ordinary waits, and a test fails.
    private static bool IsForLock()
    {
        foreach (StackFrame frame in new StackTrace().GetFrames())
        {
            if (DiagnosticMethodInfo.Create(frame) is not { DeclaringTypeName: { } type } method) continue;
            if (type.StartsWith("TcpKv.Engine.Async.", StringComparison.Ordinal)) continue;
            if (!type.StartsWith("System.Threading.", StringComparison.Ordinal)) return false;
            if (method.Name.Contains("Enter", StringComparison.Ordinal)) return true;
        }
        return false;
    }

    private int? TryFinishWithin(int sliceMs)
    {
        int remainingMs = RemainingMs;
        bool isLast = remainingMs != Timeout.Infinite && remainingMs <= sliceMs;
        int result = waitForMs(isLast ? remainingMs : sliceMs);
        return isLast || result != WaitHandle.WaitTimeout ? result : null;
    }
}
