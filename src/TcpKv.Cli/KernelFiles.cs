using System.Globalization;

namespace TcpKv.Cli;

/// <summary>What Linux tells of itself under /proc and /sys. Each answer is null on other systems.</summary>
internal static class KernelFiles
{
    /// <summary>The unit of times in /proc, which is the same on every architecture that .NET supports.</summary>
    private static readonly TimeSpan Tick = TimeSpan.FromMilliseconds(10);

    public static string? Read(string path)
    {
        try
        {
            return OperatingSystem.IsLinux() ? File.ReadAllText(path).Trim() : null;
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            return null;
        }
    }

    /// <summary>The rest of the first line that starts with a label.</summary>
    public static string? Field(string path, string label) =>
        Read(path)?.Split('\n').FirstOrDefault(line => line.StartsWith(label, StringComparison.Ordinal))?[label.Length..].Trim(' ', '\t', ':');

    /// <summary>The whole numbers among the words of a text.</summary>
    public static long[] Numbers(string? text) =>
    [
        .. (text ?? "").Split((char[]?)null, StringSplitOptions.RemoveEmptyEntries)
            .Select(word => long.TryParse(word, CultureInfo.InvariantCulture, out long number) ? number : (long?)null)
            .OfType<long>(),
    ];

    public static long? OpenFileLimit() => Numbers(Field("/proc/self/limits", "Max open files")) is [long soft, ..] ? soft : null;

    public static long? LocalPortCount() =>
        Numbers(Read("/proc/sys/net/ipv4/ip_local_port_range")) is [long first, long last] ? last - first + 1 : null;

    /// <summary>How many closed connections keep their port from being used again.</summary>
    public static long PortsWaiting() =>
        Read("/proc/sys/net/ipv4/tcp_tw_reuse") == "0" && Numbers(Field("/proc/net/sockstat", "TCP:")) is [_, _, long waiting, ..] ? waiting : 0;

    /// <summary>Time that all processes, and other guests of the hypervisor, have had on these processors, or on all if none is named.</summary>
    public static TimeSpan? MachineCpuTime(IReadOnlyList<int> processors)
    {
        string[] labels = processors.Count > 0 ? [.. processors.Select(processor => $"cpu{processor}")] : ["cpu"];
        long? ticks = Read("/proc/stat")?.Split('\n')
            .Where(line => labels.Contains(line.Split(' ')[0]))
            .Sum(line => Numbers(line) is [long user, long nice, long system, _, _, _, _, long stolen, ..] ? user + nice + system + stolen : 0);
        return ticks * Tick;
    }

    /// <summary>Time that all processors have spent on interrupts, the network's among them.</summary>
    public static TimeSpan? InterruptTime() => Numbers(Field("/proc/stat", "cpu ")) is [_, _, _, _, _, long hard, long soft, ..] ? (hard + soft) * Tick : null;

    /// <summary>How many cores' worth of time this process's container may use, if that is limited.</summary>
    public static double? CpuQuota() =>
        CpuQuota(Read("/sys/fs/cgroup/cpu.max") ?? $"{Read("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")} {Read("/sys/fs/cgroup/cpu/cpu.cfs_period_us")}");

    public static double? CpuQuota(string quotaAndPeriod) => Numbers(quotaAndPeriod) is [> 0 and long quota, > 0 and long period] ? (double)quota / period : null;

    /// <summary>CPU time of this process's children that have ended.</summary>
    public static TimeSpan? EndedChildrenCpuTime() => (StatField(Environment.ProcessId, 16) + StatField(Environment.ProcessId, 17)) * Tick;

    public static IEnumerable<int> ProcessIds() => OperatingSystem.IsLinux()
        ? Directory.GetDirectories("/proc").SelectMany(folder => Numbers(Path.GetFileName(folder))).Select(id => (int)id)
        : [];

    /// <summary>How long after the system a process started.</summary>
    public static long? StartTicks(int processId) => StatField(processId, 22);

    public static bool HasVariable(int processId, string name) =>
        Read($"/proc/{processId}/environ")?.Contains($"{name}=", StringComparison.Ordinal) == true;

    /// <summary>A field by its number in proc_pid_stat(5).</summary>
    private static long? StatField(int processId, int number)
    {
        // The name may itself hold spaces and digits. The state, a letter, follows it.
        const int FirstAfterState = 4;
        long[] fields = Numbers(Read($"/proc/{processId}/stat")?.Split(')')[^1]);
        return fields.Length > number - FirstAfterState ? fields[number - FirstAfterState] : null;
    }
}
