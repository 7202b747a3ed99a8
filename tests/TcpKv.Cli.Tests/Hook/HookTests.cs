using System.Text;

namespace TcpKv.Cli.Tests.Hook;

/// <summary>What the hook does to a web app, by the app's settings. .ci/check-hook tries console programs and an older runtime.</summary>
public sealed class HookTests : HookedProbe
{
    [SkippableTheory]
    [InlineData("Default")]
    [InlineData("Empty")]
    [InlineData("Generic")]
    public async Task An_untouched_app_gets_the_transport_and_the_pools_setting_before_Main(string builder) => AssertIsOn(await RunProbeAsync(0, builder));

    [SkippableTheory]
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
    [InlineData("appsettings.json", "\"DevicePort\": 502", $"{LeftAlone}: TcpServer:DevicePort isn't a setting")]
    [InlineData("appsettings.Staging.json", "\"Enabled\": false", "TcpKv is off")]
    public async Task Nothing_changes_in_an_app_whose_settings_file_keeps_TcpKv_out(string file, string setting, string reason)
    {
        using var root = new TempFolder();
        File.WriteAllText(root.File(file), $$"""{ "TcpServer": { {{setting}} } }""");

        string output = await RunProbeAsync(0, "Slim", $"ASPNETCORE_CONTENTROOT={root.Path}", "ASPNETCORE_ENVIRONMENT=Staging");

        Assert.Contains(OnKestrel, output);
        Assert.DoesNotContain(NoSpinning, output);
        Assert.DoesNotContain(Polled, output);
        Assert.Contains(reason, output);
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
        AssertIsOn(await RunProbeAsync(0, "Slim --TcpServer:Enabled=true", "TcpServer__Enabled=false"));

    [SkippableFact]
    public async Task A_spin_limit_that_was_chosen_stays()
    {
        Assert.Contains("Spin limit: 9.", await RunProbeAsync(0, "Slim", "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit=9"));

        string settings = File.ReadAllText(Examples.HookProbe + ".runtimeconfig.json")
            .Replace("\"configProperties\": {", "\"configProperties\": { \"System.Threading.ThreadPool.UnfairSemaphoreSpinLimit\": 8,");
        File.WriteAllText(Folder.File("own.json"), settings);
        Assert.Contains("Spin limit: 8.", await RunAsync(0, "dotnet", ["exec", "--runtimeconfig", Folder.File("own.json"), Examples.HookProbe + ".dll"], await WriteHookAsync()));
    }

    [SkippableFact]
    public async Task A_mistake_beside_TrustedProxies_stops_the_start_since_no_client_could_be_served() =>
        Assert.Contains("TcpServer:Lops isn't a setting", await RunProbeAsync(134, "Slim", "TcpServer__Lops=2", "TcpServer__TrustedProxies=127.0.0.1"));

    private void AssertIsOn(string output)
    {
        Assert.Contains(OnTcpKv, output);
        Assert.Contains(NoSpinning, output);

        // A generic host would run UseTcpKv() only as it is built, but this program names WebApplication too.
        Assert.Contains(Polled, output);
        Assert.Contains($"Hooks for children: {Folder.Path}", output);
    }
}
