using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>Descriptors, clocks and limits. The numbers are the same on x64 and arm64 Linux. Errors return as <see cref="Errno"/>.</summary>
internal static unsafe partial class Libc
{
    public const string Library = "libc";
    public const int CloseOnExec = 0x80000;
    public const int NonBlocking = 0x800;

    private const int ClockMonotonic = 1;
    private const int SetDescriptorFlags = 2;
    private const int DescriptorCloseOnExec = 1;
    private const nuint MacOsOpenMax = 10_240;

    public static bool IsSupportedLinux =>
        OperatingSystem.IsLinux() && RuntimeInformation.ProcessArchitecture is Architecture.X64 or Architecture.Arm64;

    private static bool IsArm64 => RuntimeInformation.ProcessArchitecture == Architecture.Arm64;

    /// <summary>The process's limit on descriptors, or <see cref="int.MaxValue"/> where there is none.</summary>
    /// <remarks>It first raises the soft limit, as the usual runtime does at its start, and Native AOT and musl don't.</remarks>
    public static int OpenFileLimit()
    {
        if (!OperatingSystem.IsLinux() && !OperatingSystem.IsMacOS()) return int.MaxValue;

        nuint* limits = stackalloc nuint[2];
        int openFiles = OperatingSystem.IsLinux() ? 7 : 8;
        if (getrlimit(openFiles, limits) != 0) return int.MaxValue;

        nuint soft = limits[0];
        limits[0] = OperatingSystem.IsMacOS() ? Math.Min(limits[1], MacOsOpenMax) : limits[1];
        bool isRaised = limits[0] > soft && setrlimit(openFiles, limits) == 0;
        return (int)Math.Min(isRaised ? limits[0] : soft, int.MaxValue);
    }

    public static void Close(int descriptor) => _ = close(descriptor);

    public static void KeepFromChildren(int descriptor) => _ = fcntl(descriptor, SetDescriptorFlags, DescriptorCloseOnExec);

    public static int CreateEvent() => Errno.ThrowIfFailed(Errno.Or(eventfd(0, CloseOnExec | NonBlocking)), "eventfd");

    public static void Signal(int eventDescriptor) => _ = eventfd_write(eventDescriptor, 1);

    public static int CreateTimer() =>
        Errno.ThrowIfFailed(Errno.Or(timerfd_create(ClockMonotonic, CloseOnExec | NonBlocking)), "timerfd_create");

    public static void SetTimer(int timer, long delayTicks)
    {
        // A delay of zero would disarm it.
        (long seconds, long ticks) = Math.DivRem(Math.Max(delayTicks, 1), TimeSpan.TicksPerSecond);
        long* intervalThenDelay = stackalloc long[] { 0, 0, seconds, ticks * TimeSpan.NanosecondsPerTick };
        Errno.ThrowIfFailed(Errno.Or(timerfd_settime(timer, 0, intervalThenDelay, null)), "timerfd_settime");
    }

    /// <summary>Unlike <see cref="Thread.Sleep(int)"/>, it leaves a <see cref="Thread.Interrupt"/> for the code that it was meant for. A signal ends it early.</summary>
    public static void Sleep(int milliseconds) => _ = usleep(milliseconds * 1000);

    /// <summary>A clock of the calling thread's CPU time, which any thread may give to <see cref="ReadClockTicks"/>.</summary>
    public static int CurrentThreadCpuClock()
    {
        // The kernel derives the clock from the thread's id. Before glibc 2.34, libc has no pthread_getcpuclockid to do it for us.
        const int SchedulerTimeOfThread = 6;
        int threadId = (int)syscall(IsArm64 ? 178 : 186, 0, 0, 0, 0, 0); // gettid
        return ~threadId << 3 | SchedulerTimeOfThread;
    }

    /// <summary>The system call statx, which has a function only from glibc 2.28 and musl 1.2.5.</summary>
    public static bool TryStatx(int folder, byte* path, int flags, int mask, void* status) =>
        syscall(IsArm64 ? 291 : 332, folder, (nint)path, flags, mask, (nint)status) == 0;

    public static long ReadClockTicks(int clock)
    {
        long* time = stackalloc long[2];
        return clock_gettime(clock, time) == 0 ? time[0] * TimeSpan.TicksPerSecond + time[1] / TimeSpan.NanosecondsPerTick : 0;
    }

    [LibraryImport(Library)]
    private static partial int getrlimit(int resource, nuint* limits);

    [LibraryImport(Library)]
    private static partial int setrlimit(int resource, nuint* limits);

    [LibraryImport(Library)]
    private static partial int usleep(int microseconds);

    [LibraryImport(Library)]
    private static partial int close(int descriptor);

    [LibraryImport(Library, SetLastError = true)]
    private static partial int fcntl(int descriptor, int command, nint argument);

    [LibraryImport(Library, SetLastError = true)]
    private static partial int eventfd(uint initial, int flags);

    [LibraryImport(Library)]
    private static partial int eventfd_write(int descriptor, ulong value);

    [LibraryImport(Library, SetLastError = true)]
    private static partial int timerfd_create(int clock, int flags);

    [LibraryImport(Library, SetLastError = true)]
    private static partial int timerfd_settime(int descriptor, int flags, long* value, long* previous);

    [LibraryImport(Library)]
    private static partial nint syscall(nint number, nint first, nint second, nint third, nint fourth, nint fifth);

    [LibraryImport(Library)]
    private static partial int clock_gettime(int clock, long* time);
}
