using System.Runtime.InteropServices;

namespace TcpKv.Engine.Interop;

/// <summary>What the kernel knows of one thread: the one that made this. Any thread may ask, but for <see cref="CountOwnSleeps"/>.</summary>
internal sealed unsafe partial class ThreadUsage
{
    private const int CallingThread = 1;
    private const int UsageFields = 18;
    private const int VoluntarySwitches = 16;

    private readonly int _cpuClock = Libc.CurrentThreadCpuClock();
    private readonly string _stateFile = $"/proc/{new FileInfo("/proc/thread-self").LinkTarget}/stat";

    public long CpuTicks => Libc.ReadClockTicks(_cpuClock);

    /// <summary>Whether it waits for something other than a processor. False where the system doesn't tell.</summary>
    public bool IsAsleep
    {
        get
        {
            try
            {
                // The state follows the thread's name, which is in brackets and may hold any character.
                string fields = File.ReadAllText(_stateFile);
                return fields.AsSpan(fields.LastIndexOf(')') + 1) is [' ', 'S' or 'D', ..];
            }
            catch (Exception error) when (error is IOException or UnauthorizedAccessException)
            {
                return false;
            }
        }
    }

    /// <summary>How often the calling thread has given its processor up to wait. Being preempted doesn't count.</summary>
    public static long CountOwnSleeps()
    {
        long* usage = stackalloc long[UsageFields];
        return getrusage(CallingThread, usage) == 0 ? usage[VoluntarySwitches] : 0;
    }

    [LibraryImport(Libc.Library)]
    private static partial int getrusage(int who, long* usage);
}
