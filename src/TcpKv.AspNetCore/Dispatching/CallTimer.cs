using System.Runtime;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Dispatching;

internal enum Verdict
{
    /// <summary>There is nothing to learn from it.</summary>
    None,

    /// <summary>It wasn't measured, and took long by the wall clock.</summary>
    Suspect,
    Fast,

    /// <summary>It slept, or computed for long.</summary>
    Slow,
}

/// <summary>Times the calls of one thread. Measuring one takes four system calls, so the usual one gets only the wall clock.</summary>
internal struct CallTimer(ThreadUsage thread)
{
    /// <summary>A first call also loads types, which can take several times as long as compiling it.</summary>
    public const int LoadingPerCompiling = 10;

    private const long SuspectTicks = 250 * TimeSpan.TicksPerMicrosecond;
    private const long LongSleepTicks = 200 * TimeSpan.TicksPerMicrosecond;
    private const long LongComputationTicks = 500 * TimeSpan.TicksPerMicrosecond;
    private const long SomeComputationTicks = 100 * TimeSpan.TicksPerMicrosecond;
    private const long LongRunTicks = 3 * TimeSpan.TicksPerMillisecond;

    private long _startedAt;
    private Reading? _before;

    public void Start(long now, bool measures)
    {
        _startedAt = now;
        _before = measures ? Read() : null;
    }

    public readonly Verdict Stop(long now)
    {
        long elapsed = now - _startedAt;
        if (_before is not { } before) return elapsed >= SuspectTicks ? Verdict.Suspect : Verdict.None;
        if (elapsed < LongSleepTicks) return Verdict.Fast;

        Reading after = Read();

        // A collection runs on the thread that it interrupts, or puts that thread to sleep.
        long collecting = after.CollectingTicks - before.CollectingTicks;
        long computing = after.CpuTicks - before.CpuTicks - collecting;
        if (computing >= LongComputationTicks + (LoadingPerCompiling * (after.CompilingTicks - before.CompilingTicks))) return Verdict.Slow;
        if (collecting > 0) return Verdict.None;
        if (after.Sleeps > before.Sleeps && elapsed - computing >= LongSleepTicks) return Verdict.Slow;

        return computing < LongComputationTicks ? Verdict.Fast : Verdict.None;
    }

    /// <summary>For the thread that takes the loop over: whether a call that is awake has done more than wait for a processor.</summary>
    public readonly bool SeemsToCompute(long now, long cpuTicks) =>
        _before is { } before ? cpuTicks - before.CpuTicks >= SomeComputationTicks : now - _startedAt >= LongRunTicks;

    private readonly Reading Read() => new(
        thread.CpuTicks, ThreadUsage.CountOwnSleeps(), JitInfo.GetCompilationTime(currentThread: true).Ticks, GC.GetTotalPauseDuration().Ticks);

    private readonly record struct Reading(long CpuTicks, long Sleeps, long CompilingTicks, long CollectingTicks);
}
