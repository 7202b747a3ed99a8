using System.Diagnostics;
using System.Globalization;
using System.Runtime.InteropServices;

namespace TcpKv.Cli.Compare;

/// <summary>Which processors the servers get, and which the load client.</summary>
internal sealed partial record CorePlan(IReadOnlyList<int> Server, IReadOnlyList<int> Load)
{
    private const int MaxProcessors = 1024;

    /// <summary>Nothing is pinned: the system places servers and load as it likes.</summary>
    public static readonly CorePlan Shared = new([], []);

    public bool IsSeparate => Server.Count > 0;

    /// <summary>The two sides are hardware threads of one physical core.</summary>
    public bool SharesPhysicalCore { get; private init; }

    public int ServerCount => IsSeparate ? Server.Count : Environment.ProcessorCount;

    public int LoadCount => IsSeparate ? Load.Count : Math.Max(1, Environment.ProcessorCount / 2);

    public int MachineCount => IsSeparate ? Server.Count + Load.Count : Environment.ProcessorCount;

    /// <summary>Halves the processors that this process may use, where the system lets it choose.</summary>
    public static CorePlan ForThisMachine() => Split(WithinQuota(AllowedProcessors(), KernelFiles.CpuQuota()), PhysicalCoreOf);

    /// <summary>Takes as many processors as a container's quota can keep busy. With more, the kernel would stop every process for part of each period.</summary>
    public static int[] WithinQuota(int[] processors, double? quota) =>
        processors[..(int)Math.Min(processors.Length, Math.Min(Environment.ProcessorCount, quota ?? double.MaxValue))];

    /// <summary>Keeps the hardware threads of a core on one side, unless there is only one core.</summary>
    public static CorePlan Split(IReadOnlyList<int> processors, Func<int, string> physicalCoreOf)
    {
        if (processors.Count < 2)
            return Shared;

        var cores = processors.GroupBy(physicalCoreOf).ToList();
        int[] server = cores.Count > 1
            ? [.. cores.Take(cores.Count / 2).SelectMany(core => core)]
            : [.. processors.Take(processors.Count / 2)];
        return new CorePlan(server, [.. processors.Except(server)]) { SharesPhysicalCore = cores.Count == 1 };
    }

    /// <summary>Moves every thread of this process to the load's processors. Threads and children started later follow.</summary>
    public void PinLoad() => PinProcess(Load);

    public void Unpin() => PinProcess([.. Server, .. Load]);

    /// <summary>
    /// Starts a process on the server's processors. It has to inherit them: its runtime counts the cores once, at start-up,
    /// and sizes its loops and pools by that.
    /// </summary>
    public Process StartServer(ProcessStartInfo start)
    {
        if (!IsSeparate)
            return Process.Start(start)!;

        int[] before = AllowedProcessors();
        PinForChildren(Server);
        try
        {
            return Process.Start(start)!;
        }
        finally
        {
            PinForChildren(before);
        }
    }

    public override string ToString() => IsSeparate
        ? $"servers on CPU {string.Join(", ", Server)}; load on CPU {string.Join(", ", Load)}"
        : "not pinned";

    private static int[] AllowedProcessors()
    {
        var mask = new ulong[MaxProcessors / 64];
        if (OperatingSystem.IsLinux())
        {
            // On failure the mask stays empty, and nothing is pinned.
            _ = sched_getaffinity(0, MaxProcessors / 8, mask);
        }
        else if (OperatingSystem.IsWindows())
        {
            using var self = Process.GetCurrentProcess();
            mask[0] = (ulong)self.ProcessorAffinity;
        }

        return [.. Enumerable.Range(0, MaxProcessors).Where(processor => (mask[processor / 64] >> (processor % 64) & 1) != 0)];
    }

    private static string PhysicalCoreOf(int processor) =>
        KernelFiles.Read($"/sys/devices/system/cpu/cpu{processor}/topology/thread_siblings_list") ?? $"{processor}";

    private static void PinProcess(IReadOnlyList<int> processors)
    {
        if (processors.Count == 0)
            return;

        if (!OperatingSystem.IsLinux())
        {
            PinForChildren(processors);
            return;
        }

        // A thread may end between the listing and the call, which then fails harmlessly.
        foreach (string thread in Directory.GetDirectories("/proc/self/task"))
            _ = sched_setaffinity(int.Parse(Path.GetFileName(thread), CultureInfo.InvariantCulture), MaxProcessors / 8, MaskOf(processors));
    }

    /// <summary>A child inherits from the starting thread on Linux, and from the whole process on Windows.</summary>
    private static void PinForChildren(IReadOnlyList<int> processors)
    {
        if (OperatingSystem.IsWindows())
        {
            using var self = Process.GetCurrentProcess();
            self.ProcessorAffinity = (nint)MaskOf(processors)[0];
        }
        else if (sched_setaffinity(0, MaxProcessors / 8, MaskOf(processors)) != 0)
        {
            throw new IOException($"Cannot choose processors ({Marshal.GetLastPInvokeErrorMessage()}). Run with --NoPinning.");
        }
    }

    private static ulong[] MaskOf(IReadOnlyList<int> processors)
    {
        var mask = new ulong[MaxProcessors / 64];
        foreach (int processor in processors)
            mask[processor / 64] |= 1UL << (processor % 64);
        return mask;
    }

    [LibraryImport("libc")]
    private static partial int sched_getaffinity(int threadId, nuint maskBytes, [Out] ulong[] mask);

    [LibraryImport("libc", SetLastError = true)]
    private static partial int sched_setaffinity(int threadId, nuint maskBytes, [In] ulong[] mask);
}
