using System.Diagnostics;

namespace TcpKv.Engine.Models.Loops.Calls;

/// <summary>Application code that a loop runs between its rounds, and that may block.</summary>
internal readonly record struct LoopCall(object Owner, Action<object?> Callback, object? State)
{
    /// <summary>The clock that calls are timed by, in ticks. It stands still during a garbage collection, which is no call's fault.</summary>
    public static long Now => Stopwatch.GetElapsedTime(0).Ticks - GC.GetTotalPauseDuration().Ticks;
}

/// <summary>Runs the calls of one thread.</summary>
internal interface ICallRunner
{
    /// <param name="call">What to run.</param>
    /// <param name="now">By <see cref="LoopCall.Now"/>.</param>
    /// <param name="stuckCalls">How many calls have lost their loop, and not yet ended.</param>
    void Run(in LoopCall call, long now, int stuckCalls);

    /// <summary>Another thread has taken the loop, and calls this. The call may still be running, and it is this runner's last.</summary>
    void OnHandOver();
}
