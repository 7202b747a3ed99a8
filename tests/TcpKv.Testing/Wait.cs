using System.Diagnostics;

namespace TcpKv.Testing;

/// <summary>Waits for a condition, so that no test depends on how fast the machine is.</summary>
public static class Wait
{
    private static readonly TimeSpan Interval = TimeSpan.FromMilliseconds(5);

    /// <summary>How long any wait may take. Only a failing test comes near it.</summary>
    public static TimeSpan Limit { get; } = TimeSpan.FromSeconds(30);

    public static void Until(Func<bool> holds, string what)
    {
        for (long start = Stopwatch.GetTimestamp(); !holds(); Thread.Sleep(Interval))
            ThrowIfLate(start, what);
    }

    public static async Task UntilAsync(Func<Task<bool>> holds, string what)
    {
        for (long start = Stopwatch.GetTimestamp(); !await holds(); await Task.Delay(Interval))
            ThrowIfLate(start, what);
    }

    /// <summary>Runs the work away from the test's synchronization context, which this call blocks.</summary>
    internal static void For(Func<Task> work) => Task.Run(work).WaitAsync(Limit).GetAwaiter().GetResult();

    private static void ThrowIfLate(long start, string what)
    {
        if (Stopwatch.GetElapsedTime(start) > Limit)
            throw new TimeoutException($"Waited {Limit.TotalSeconds} s for {what}.");
    }
}
