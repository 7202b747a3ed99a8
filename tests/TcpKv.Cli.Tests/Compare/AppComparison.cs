using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>Compares a program with no reference to TcpKv briefly, and reads what was reported. One round gives no verdict, and so the status 1.</summary>
public abstract class AppComparison : IDisposable
{
    private protected static readonly string Shop = $"'{Examples.Program("Shop")}'";
    private protected static readonly string Frameworks = $"'{Examples.FrameworksApp}' --Port {{port}}";
    private protected static readonly string Stub = $"sh '{Samples.Fixture("stub-server.sh")}' {{port}}";

    protected TempFolder Folder { get; } = new();

    protected string Reports => string.Concat(Directory.GetFiles(Folder.Path).Select(File.ReadAllText));

    private protected List<ScenarioResult> Scenarios => [.. ResultsFile.Load(Folder.File(ResultsFile.Name)).AllScenarios()];

    public void Dispose()
    {
        Folder.Dispose();
        GC.SuppressFinalize(this);
    }

    protected async Task<string> CompareAsync(int expected, string app, string[] flags, int rounds = 1)
    {
        (int status, string output) = await Samples.ToolAsync(
            ["compare", "--App", app, "--Output", Folder.Path, "--NoWarmUp", "--NoPinning", "--Rounds", $"{rounds}", .. flags]);
        Assert.True(status == expected, output);
        return output;
    }
}
