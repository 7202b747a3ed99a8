using System.Diagnostics;
using System.Text.RegularExpressions;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Tests;

/// <summary>.NET 10 runs on glibc 2.27 and on musl 1.2.3. A function that one of them lacks fails only there, and only when it is called.</summary>
public sealed partial class NativeImportTests
{
    private static readonly Version OldestGlibc = new(2, 27);

    // The source is read, and not the assemblies, so that no project can be left out.
    private static readonly Lazy<string[]> Imports = new(() => [.. SourceFiles().SelectMany(ReadImports).Distinct()]);

    [SkippableFact]
    public void Every_import_of_every_project_is_in_the_oldest_glibc()
    {
        string? glibc = Process.GetCurrentProcess().Modules.Cast<ProcessModule>().FirstOrDefault(module => module.ModuleName == "libc.so.6")?.FileName;
        Programs.SkipUnless(glibc is not null, "This system has no glibc.");

        // A function gets a new version when it is added to libc, and also when it moves there from another library.
        string[] functions = [.. ExportsOf(glibc!)
            .Select(symbol => symbol.Split("@@GLIBC_"))
            .Where(parts => parts is [_, var text] && Version.TryParse(text, out Version? version) && version <= OldestGlibc)
            .Select(parts => parts[0])];

        Assert.Equal(["statx", "pthread_getcpuclockid"], Imports.Value.Concat(["statx", "pthread_getcpuclockid"]).Where(name => !functions.Contains(name)));
    }

    [SkippableFact]
    public void Every_import_of_every_project_is_in_musl()
    {
        string? musl = Directory.Exists("/lib") ? Directory.GetFiles("/lib", "ld-musl-*.so.1").FirstOrDefault() : null;
        Programs.SkipUnless(musl is not null, "musl isn't installed. On Debian it is in musl.");
        string[] functions = ExportsOf(musl!);

        Assert.Equal(["gnu_get_libc_version"], Imports.Value.Append("gnu_get_libc_version").Where(name => !functions.Contains(name)));
    }

    [SkippableFact]
    public void A_threads_clock_counts_that_thread_alone()
    {
        Skip.IfNot(Libc.IsSupportedLinux, "Only the loops use it.");
        int idle = Libc.CurrentThreadCpuClock();
        long before = Libc.ReadClockTicks(idle), work = TimeSpan.TicksPerMillisecond * 100, counted = 0;
        var busy = new Thread(() =>
        {
            int own = Libc.CurrentThreadCpuClock();
            do counted = Libc.ReadClockTicks(own);
            while (counted > 0 && counted <= work);
        });
        busy.Start();
        busy.Join();

        Assert.True(counted > work);
        Assert.InRange(Libc.ReadClockTicks(idle) - before, 1, work / 2);
    }

    private static string[] ExportsOf(string library) =>
    [
        .. ProgramRun.Succeed(Programs.Require("readelf", "binutils"), "--dyn-syms", "--wide", library).Split('\n')
            .Select(line => line.Split(' ', StringSplitOptions.RemoveEmptyEntries))
            .Where(fields => fields is [_, _, _, "FUNC" or "IFUNC", _, _, not "UND", _])
            .Select(fields => fields[^1]),
    ];

    private static IEnumerable<string> SourceFiles()
    {
        var root = new DirectoryInfo(AppContext.BaseDirectory);
        while (!File.Exists(Path.Combine(root.FullName, "TcpKv.sln"))) root = root.Parent ?? throw new FileNotFoundException("The tests aren't inside the repository.");

        string[] folders = ["src", "baseline-kestrel", "examples", "benchmarks"];
        return folders.SelectMany(folder => Directory.EnumerateFiles(Path.Combine(root.FullName, folder), "*.cs", SearchOption.AllDirectories))
            .Where(file => !file.Contains("/obj/", StringComparison.Ordinal));
    }

    private static IEnumerable<string> ReadImports(string file)
    {
        string source = File.ReadAllText(file);
        MatchCollection imports = Import().Matches(source);
        Assert.True(imports.Count == AnyImport().Count(source), $"{file} has an import that this test can't read.");
        foreach (Match import in imports.Where(import => import.Groups["library"].Value != "\"kernel32\""))
        {
            Assert.True(import.Groups["library"].Value is "\"libc\"" or "Libc.Library" or "Library", $"{file} imports from a library that this test doesn't check.");
            yield return import.Groups["entry"].Success ? import.Groups["entry"].Value : import.Groups["method"].Value;
        }
    }

    [GeneratedRegex(@"\b(Library|Dll)Import(Attribute)?\(")]
    private static partial Regex AnyImport();

    [GeneratedRegex("""\[(Library|Dll)Import\((?<library>[^,)]+)([^)]*EntryPoint = "(?<entry>\w+)")?[^;]*?\b(partial|extern) [^(;]* (?<method>\w+)\(""")]
    private static partial Regex Import();
}
