using System.Diagnostics;

namespace TcpKv.Cli.Load;

/// <summary>The load client's time: nanoseconds since an arbitrary start.</summary>
internal static class Clock
{
    public const long Millisecond = 1_000_000;
    public const long Second = 1000 * Millisecond;

    private static readonly long Origin = Stopwatch.GetTimestamp();
    private static readonly double NanosecondsPerTick = (double)Second / Stopwatch.Frequency;

    public static long Now => (long)((Stopwatch.GetTimestamp() - Origin) * NanosecondsPerTick);

    public static long FromSeconds(double seconds) => (long)(seconds * Second);

    public static double ToSeconds(long nanoseconds) => (double)nanoseconds / Second;
}
