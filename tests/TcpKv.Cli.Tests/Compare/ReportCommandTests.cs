using System.Text;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public sealed class ReportCommandTests : IDisposable
{
    private readonly TempFolder _folder = new();

    public void Dispose() => _folder.Dispose();

    [Theory]
    [InlineData("utf-8")]
    [InlineData("utf-16")]
    public async Task A_version_1_file_is_redrawn_however_an_editor_saved_it(string encoding)
    {
        string saved = (await File.ReadAllTextAsync(Fixture("results-version-1.json"))).ReplaceLineEndings("\r\n");
        await File.WriteAllTextAsync(_folder.File("results.json"), saved, Encoding.GetEncoding(encoding));

        (int status, string output) = await ToolAsync("report", _folder.Path);

        Assert.Equal(0, status);
        Assert.Contains("MultiLoop is 1.93× better than Kestrel", output);
        Assert.Contains("MultiLoop is 1.93× better than Kestrel", await File.ReadAllTextAsync(_folder.File("report.html")));
        Assert.Contains("MultiLoop is 1.93× better than Kestrel", await File.ReadAllTextAsync(_folder.File("results.md")));
        Assert.Contains(",MultiLoop,ok,requestsPerSecond,", await File.ReadAllTextAsync(_folder.File("results.csv")));
        Assert.NotEmpty(Directory.GetFiles(_folder.File("charts"), "*.svg"));
    }

    [Theory]
    [InlineData("", "not a results file")]
    [InlineData("null", "no version")]
    [InlineData("[1]", "not a results file")]
    [InlineData("{\"version\": 1}", "not a results file")]
    [InlineData("{\"version\": 2, \"suites\": 7}", "Update tcpkv")]
    [InlineData("{\"version\": 1, \"command\": \"\", \"startedAt\": \"2020-01-01\", \"suites\": [null]}", "null")]
    public async Task A_bad_file_is_refused_by_name_and_cause(string content, string cause)
    {
        await File.WriteAllTextAsync(_folder.File("bad.json"), content);

        (int status, string output) = await ToolAsync("report", _folder.File("bad.json"));

        Assert.Equal(2, status);
        Assert.Contains("bad.json", output);
        Assert.Contains(cause, output);
    }

    [Theory]
    [InlineData(80_000, 1, "1 regression and 0 improvements")]
    [InlineData(97_000, 0, "Nothing changed")]
    [InlineData(130_000, 0, "0 regressions and 1 improvement")]
    public async Task Only_a_change_for_the_worse_beyond_the_noise_fails_the_gate(double rate, int expected, string conclusion)
    {
        (int status, string output) = await GateAsync(Steady("MultiLoop", 100_000), Steady("MultiLoop", rate));

        Assert.Equal(expected, status);
        Assert.Contains(conclusion, output);
    }

    [Fact]
    public async Task A_new_failure_is_a_regression() =>
        Assert.Equal(1, (await GateAsync(Steady("MultiLoop", 100), Steady("MultiLoop", 100) with { Failure = "exited" })).Status);

    [Fact]
    public async Task A_contender_that_got_faster_by_leaving_clients_unserved_is_a_regression()
    {
        Entry later = Steady("MultiLoop", 200);
        later.Rounds[0][Metrics.Unserved.Key] = 5;
        Assert.Equal(1, (await GateAsync(Steady("MultiLoop", 100), later)).Status);
    }

    [Fact]
    public async Task A_gate_that_compared_nothing_does_not_pass() =>
        Assert.Equal(2, (await GateAsync(Steady("MultiLoop", 100), Steady("IoUring", 100))).Status);

    private Task<(int Status, string Output)> GateAsync(Entry before, Entry after)
    {
        ResultsFile.Save(Run(before), Directory.CreateDirectory(_folder.File("before")).FullName);
        ResultsFile.Save(Run(after), Directory.CreateDirectory(_folder.File("after")).FullName);
        return ToolAsync("report", _folder.File("before"), _folder.File("after"), "--FailOnRegression");
    }
}
