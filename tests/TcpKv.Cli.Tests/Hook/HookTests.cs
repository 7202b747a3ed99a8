using System.Text;
using TcpKv.Cli.Tests.Compare;

namespace TcpKv.Cli.Tests.Hook;

/// <summary><c>tcpkv hook</c>, and what its hook does to a web app. .ci/check-hook tries console programs and an older runtime.</summary>
public sealed class HookTests : IDisposable
{
    private const string OnTcpKv = "Transport: TcpKv.AspNetCore.";
    private const string OnKestrel = "Transport: Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets.";
    private const string NoSpinning = "Spin limit: 0.";
    private const string Polled = "An early connection resumes on: TcpKv";
    private const string LeftAlone = "leaves this program alone";

    private readonly TempFolder _folder = new();

    public void Dispose() => _folder.Dispose();

    [SkippableTheory]
    [InlineData("Default")]
    [InlineData("Slim")]
    [InlineData("Empty")]
    [InlineData("Generic")]
    public async Task An_untouched_app_gets_the_transport_and_the_pools_setting_before_Main(string builder)
    {
        string output = await RunProbeAsync(0, builder);

        Assert.Contains(OnTcpKv, output);
        Assert.Contains(NoSpinning, output);

        // A generic host would run UseTcpKv() only as it is built, but this program names WebApplication too.
        Assert.Contains(Polled, output);
        Assert.Contains($"Hooks for children: {_folder.Path}", output);
    }

    [SkippableTheory]
    [InlineData("Default", "TcpServer__Enabled=false")]
    [InlineData("Empty", "TcpServer__Enabled=false")]
    [InlineData("Default", "TcpServer__Model=Kestrel")]
    public async Task One_variable_turns_it_off_even_with_a_limit(string builder, string off)
    {
        string output = await RunProbeAsync(0, builder, off, "TcpServer__MaxConnectionsPerAddress=5");

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.DoesNotContain(Polled, output);
        Assert.Equal(builder != "Empty", output.Contains("TcpKv is off", StringComparison.Ordinal));
    }

    [SkippableTheory]
    [InlineData("appsettings.json", "\"DevicePort\": 502")]
    [InlineData("appsettings.Staging.json", "\"Enabled\": false")]
    public async Task Nothing_changes_in_an_app_whose_settings_file_keeps_TcpKv_out(string file, string setting)
    {
        using var root = new TempFolder();
        File.WriteAllText(root.File(file), $$"""{ "TcpServer": { {{setting}} } }""");

        string output = await RunProbeAsync(0, "Slim", $"ASPNETCORE_CONTENTROOT={root.Path}", "ASPNETCORE_ENVIRONMENT=Staging");

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.DoesNotContain(Polled, output);
    }

    [SkippableFact]
    public async Task A_broken_settings_file_that_the_app_does_not_read_stops_nothing()
    {
        using var root = new TempFolder();
        File.WriteAllText(root.File("appsettings.json"), "{");

        Assert.Contains(OnTcpKv, await RunProbeAsync(0, "Empty", $"DOTNET_CONTENTROOT={root.Path}"));
    }

    [SkippableFact]
    public async Task A_switch_for_sockets_that_Main_sets_still_counts()
    {
        using var app = new TempFolder();
        byte[] program = File.ReadAllBytes(Examples.HookProbe + ".dll");
        Encoding.Unicode.GetBytes("System.Net.DisableIPv6").CopyTo(program, program.AsSpan().IndexOf(Encoding.Unicode.GetBytes("HookProbe.UnusedSwitch")));
        File.WriteAllBytes(app.File("Probe.dll"), program);
        File.Copy(Examples.HookProbe + ".runtimeconfig.json", app.File("Probe.runtimeconfig.json"));

        string output = await RunAsync(0, "dotnet", [app.File("Probe.dll"), "Slim"], await WriteHookAsync());

        Assert.Contains("IPv6: False.", output);
        Assert.Contains(OnTcpKv, output);
    }

    [SkippableFact]
    public async Task The_apps_own_sources_keep_their_order() =>
        Assert.Contains(OnTcpKv, await RunProbeAsync(0, "Slim --TcpServer:Enabled=true", "TcpServer__Enabled=false"));

    [SkippableFact]
    public async Task A_spin_limit_that_was_chosen_stays()
    {
        Assert.Contains("Spin limit: 9.", await RunProbeAsync(0, "Slim", "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit=9"));

        string settings = File.ReadAllText(Examples.HookProbe + ".runtimeconfig.json")
            .Replace("\"configProperties\": {", "\"configProperties\": { \"System.Threading.ThreadPool.UnfairSemaphoreSpinLimit\": 8,");
        File.WriteAllText(_folder.File("own.json"), settings);
        Assert.Contains("Spin limit: 8.", await RunAsync(0, "dotnet", ["exec", "--runtimeconfig", _folder.File("own.json"), Examples.HookProbe + ".dll"], await WriteHookAsync()));
    }

    [SkippableFact]
    public async Task An_app_with_an_engine_of_its_own_is_left_as_it_is()
    {
        // With no deps.json, every assembly in its folder is the app's.
        using var app = new TempFolder();
        foreach (string file in (string[])[Examples.HookProbe + ".dll", Examples.HookProbe + ".runtimeconfig.json", typeof(Engine.TcpServer).Assembly.Location])
            File.Copy(file, app.File(Path.GetFileName(file)));

        string output = await RunAsync(0, "dotnet", [app.File("TcpKv.HookProbe.dll"), "Slim"], await WriteHookAsync());

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.DoesNotContain(LeftAlone, output);
    }

    [SkippableFact]
    public async Task An_app_whose_TcpServer_section_means_something_else_starts_as_before()
    {
        string output = await RunProbeAsync(0, "Slim", "TcpServer__DevicePort=502");

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.Contains($"{LeftAlone}: TcpServer:DevicePort isn't a setting", output);
    }

    [SkippableFact]
    public async Task A_mistake_beside_TrustedProxies_stops_the_start_since_no_client_could_be_served() =>
        Assert.Contains("TcpServer:Lops isn't a setting", await RunProbeAsync(134, "Slim", "TcpServer__Lops=2", "TcpServer__TrustedProxies=127.0.0.1"));

    [SkippableTheory]
    [InlineData("TcpKv.Hook.dll")]
    [InlineData("TcpKv.Engine.dll")]
    public async Task An_app_starts_though_the_folder_lacks_a_file(string file)
    {
        string variable = await WriteHookAsync();
        File.Delete(_folder.File(file));

        string output = await RunAsync(0, Examples.HookProbe, ["Slim"], variable);

        Assert.Contains(OnKestrel, output);
        Assert.Contains(LeftAlone, output);
    }

    [Fact]
    public async Task Writing_it_again_leaves_the_files_that_running_programs_have_open()
    {
        await WriteHookAsync();
        string[] files = Directory.GetFiles(_folder.Path);
        File.WriteAllText(_folder.File("TcpKv.Engine.dll"), "an earlier release");
        using var running = new StreamReader(File.Open(_folder.File("TcpKv.Engine.dll"), FileMode.Open, FileAccess.Read, FileShare.Read | FileShare.Delete));

        await WriteHookAsync();

        Assert.Equal("an earlier release", running.ReadToEnd());
        Assert.StartsWith("MZ", File.ReadAllText(_folder.File("TcpKv.Engine.dll")));
        Assert.Equal(files.Order(), Directory.GetFiles(_folder.Path).Order());
    }

    [Fact]
    public async Task A_folder_that_would_not_do_is_refused()
    {
        File.WriteAllText(_folder.File("Shop.runtimeconfig.json"), "{}");
        (string[] Flags, string Message)[] cases =
            [([], "Give --Output"), (["--Output", _folder.Path], "holds a program"), (["--Output", _folder.File($"a{Path.PathSeparator}b")], "can't hold a path")];

        foreach ((string[] flags, string message) in cases)
        {
            (int status, string output) = await Samples.ToolAsync(["hook", .. flags]);
            Assert.Equal(ExitCodes.Usage, status);
            Assert.Contains(message, output);
        }
        Assert.Single(Directory.GetFileSystemEntries(_folder.Path));
    }

    private static async Task<string> RunAsync(int expectedStatus, string program, string[] arguments, params string[] variables)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Elsewhere TcpKv is off by default.");
        (int status, string output) = await Task.Run(() => Testing.ServerProcess.RunProgram("/usr/bin/env", [.. variables, program, .. arguments]));
        Assert.True(status == expectedStatus, $"Status {status}: {output}");
        return output;
    }

    private async Task<string> RunProbeAsync(int expectedStatus, string arguments, params string[] variables) =>
        await RunAsync(expectedStatus, Examples.HookProbe, arguments.Split(' '), [await WriteHookAsync(), .. variables]);

    /// <summary>Gives the line that the command prints.</summary>
    private async Task<string> WriteHookAsync()
    {
        (int status, string output) = await Samples.ToolAsync("hook", "--Output", _folder.Path);
        Assert.True(status == ExitCodes.Success, output);
        return output.TrimEnd();
    }
}
