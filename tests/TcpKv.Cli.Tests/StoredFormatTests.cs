using System.Text.Json;
using TcpKv.Cli.Reports;
using TcpKv.Cli.Tests.Load;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests;

/// <summary>The fixtures are files that the tool of each release wrote.</summary>
public sealed class StoredFormatTests
{
    [Theory, InlineData("results-1.0.json"), InlineData("results-1.1.json"), InlineData("results-1.2.json")]
    public async Task Results_are_redrawn_and_saved_with_nothing_lost(string fixture)
    {
        using var folder = new TempFolder();

        (int status, string output) = await ToolAsync("report", Fixture(fixture), "--Output", folder.Path);

        Assert.True(status == 0, output);
        Assert.Empty(Fields(Fixture(fixture), withValues: true).Except(Fields(folder.File(ResultsFile.Name), withValues: true)));
    }

    [Theory]
    [InlineData("load", "--Keys 10 --WarmUpSeconds 0")]
    [InlineData("hold", "--Rate 100")]
    public void Load_and_hold_still_write_every_field(string command, string flags)
    {
        using var server = TestServer.Start(Contenders.EventLoop);

        using var run = new ToolRun($"{command} --Port {server.Port()} --Connections 2 --DurationSeconds 0.05 {flags} --Json FOLDER/report.json");

        run.Expect(ExitCodes.Success);
        foreach (string release in (string[])["1.0", "1.1"])
            Assert.Empty(Fields(Fixture($"{command}-{release}.json"), withValues: false).Except(Fields($"{run.Folder}/report.json", withValues: false)));
    }

    [Fact]
    public void A_recorded_script_still_replays()
    {
        using var server = Examples.Start("Redis");

        using var run = new ToolRun($"load --Port {server.Port("Redis")} --Script {Fixture("script-1.1.json")} --Connections 2 --DurationSeconds 0.05 --WarmUpSeconds 0");

        run.Expect(ExitCodes.Success);
    }

    private static IEnumerable<string> Fields(string file, bool withValues)
    {
        return Below(JsonSerializer.Deserialize<JsonElement>(File.ReadAllText(file)), "");

        IEnumerable<string> Below(JsonElement element, string path) => element.ValueKind switch
        {
            JsonValueKind.Object => element.EnumerateObject().SelectMany(field => Below(field.Value, $"{path}.{field.Name}")),
            JsonValueKind.Array => element.EnumerateArray().SelectMany((item, index) => Below(item, $"{path}[{index}]")),
            _ => [$"{path}: {(withValues ? element : element.ValueKind)}"],
        };
    }
}
