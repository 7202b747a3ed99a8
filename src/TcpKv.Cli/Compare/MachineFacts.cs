using System.Diagnostics;
using System.Reflection;
using System.Runtime.InteropServices;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Describes the machine for a report. Reports get shared, so it names no host or user.</summary>
internal static class MachineFacts
{
    private static readonly string[] TuningPrefixes = ["GC", "Tiered", "TC_", "ReadyToRun", "ThreadPool", "PROCESSOR_COUNT", "Jit", "Enable"];

    public static bool IsDebugBuild => typeof(Tool).Assembly.GetCustomAttribute<AssemblyConfigurationAttribute>()?.Configuration == "Debug"
        || typeof(Tool).Assembly.GetCustomAttribute<DebuggableAttribute>()?.IsJITOptimizerDisabled == true;

    public static IEnumerable<string> VariableNames => Environment.GetEnvironmentVariables().Keys.Cast<string>().Order(StringComparer.Ordinal);

    public static OrderedDictionary<string, string> Describe(CorePlan cores)
    {
        string model = KernelFiles.Field("/proc/cpuinfo", "model name")
            ?? Environment.GetEnvironmentVariable("PROCESSOR_IDENTIFIER")
            ?? RuntimeInformation.OSArchitecture.ToString();
        string? kernel = KernelFiles.Read("/proc/sys/kernel/osrelease");
        var facts = new OrderedDictionary<string, string>
        {
            [RunResults.ProcessorFact] = $"{model}, {Wording.Count(Environment.ProcessorCount, "logical core")}",
            ["Placement"] = cores.ToString(),
            ["Memory"] = $"{Wording.Number(Math.Round(GC.GetGCMemoryInfo().TotalAvailableMemoryBytes / (double)(1 << 30), 1))} GiB",
            ["System"] = $"{RuntimeInformation.OSDescription}{(kernel is null ? "" : $", Linux {kernel}")}, {RuntimeInformation.OSArchitecture}",
            ["Runtime"] = RuntimeInformation.FrameworkDescription,
            ["TcpKv"] = $"{Tool.Version}, {(IsDebugBuild ? "Debug" : "Release")}",
        };
        if (KernelFiles.CpuQuota() is { } quota)
            facts["CPU quota"] = Wording.Count(Math.Round(quota, 2), "core");
        if (KernelFiles.OpenFileLimit() is { } limit)
            facts["Open-file limit"] = Wording.Number(limit);
        if (string.Join(' ', VariableNames.Where(TunesRuntime).Select(name => $"{name}={Environment.GetEnvironmentVariable(name)}")) is not "" and string tuning)
            facts["Runtime settings"] = tuning;
        return facts;
    }

    private static bool TunesRuntime(string variable) =>
        variable.Split('_', 2) is ["DOTNET" or "COMPlus", string setting]
        && Array.Exists(TuningPrefixes, prefix => setting.StartsWith(prefix, StringComparison.OrdinalIgnoreCase));
}
