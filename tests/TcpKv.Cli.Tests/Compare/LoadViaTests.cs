using TcpKv.Cli.Compare;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public sealed class LoadViaTests : IDisposable
{
    private static readonly string[] Brief = ["--Regime", "Peak", "--NoWarmUp", "--Models", "EventLoop", "--Connections", "4", "--Keys", "100", "--LoadTool", $"'{Examples.ToolPath}'"];

    private readonly TempFolder _folder = new();

    /// <summary>Both machines are network namespaces, joined by a virtual cable, so nothing here touches the real network.</summary>
    [SkippableFact]
    public void The_load_comes_through_a_real_sshd_on_another_network()
    {
        Programs.SkipUnless(OperatingSystem.IsLinux() && Environment.IsPrivilegedProcess, "Network namespaces need root, on Linux.");
        string sshd = Programs.Require("sshd", "openssh-server");
        Programs.Require("ip", "iproute2");
        ProgramRun.Succeed(Programs.Require("ssh-keygen", "openssh-client"), "-q", "-t", "ed25519", "-N", "", "-f", _folder.File("key"));
        File.WriteAllText(_folder.File("run"), $"""
            set -e
            cd '{_folder.Path}'
            mount -t tmpfs none /run
            mkdir /run/sshd
            ip netns add far
            ip link add near type veth peer name far netns far
            ip address add 192.0.2.1/24 dev near
            ip link set lo up
            ip link set near up
            ip -n far address add 192.0.2.2/24 dev far
            ip -n far link set far up
            ip netns exec far {sshd} -D -f /dev/null -h "$PWD/key" -o AuthorizedKeysFile="$PWD/key.pub" -o StrictModes=no -o UsePAM=yes -o PidFile=none \
              -o SetEnv=DOTNET_ROOT='{Path.GetFullPath(Path.Combine(System.Runtime.InteropServices.RuntimeEnvironment.GetRuntimeDirectory(), "../../.."))}' &
            trap 'kill $!' EXIT
            via='ssh -F /dev/null -i key -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o ConnectionAttempts=20 192.0.2.2'
            '{Examples.ToolPath}' compare --LoadVia "$via" --LoadVia "$via" --ServerAddress 192.0.2.1 --Rounds 2 --DurationSeconds 0.2 --Output . "$@"
            """);

        ProgramRun.Succeed(Programs.Require("unshare", "util-linux"), ["--net", "--mount", "sh", _folder.File("run"), .. Brief]);

        RunResults results = ResultsFile.Load(_folder.File(ResultsFile.Name));
        Assert.Contains("2 links", results.Machine["Load"]);
        Assert.Contains("IRQ/req", results.Machine["Interrupt time"]);
        Assert.Equal(2, results.AllScenarios().Single().Entries.Single().Values(Metrics.CpuPerRequest.Key).Count(cost => cost > 0));
    }

    [SkippableTheory]
    [InlineData("no-such-program", "Can't start no-such-program")]
    [InlineData("sh -c 'echo Permission denied >&2; exit 255'", "exited with status 255. Permission denied")]
    [InlineData("sh -c 'echo Welcome; echo tcpkv load worker 0.9.0; cat'", "reaches tcpkv 0.9.0")]
    public async Task A_link_that_leads_to_no_worker_of_this_version_is_refused(string via, string expected)
    {
        Skip.If(OperatingSystem.IsWindows(), "The links are sh.");

        (int status, string output) = await ToolAsync(["compare", "--LoadVia", via, .. Brief]);

        Assert.Contains(expected, output);
        Assert.Equal(ExitCodes.Failure, status);
    }

    [SkippableFact]
    public async Task A_link_that_is_lost_ends_the_run_and_keeps_its_rounds()
    {
        Skip.If(OperatingSystem.IsWindows(), "The link is sh.");
        string via = $"""sh -c 'echo $$ > {_folder.File("pid")}; exec "$0" "$@"'""";
        Task<(int Status, string Output)> run = ToolAsync(["compare", "--LoadVia", via, "--Rounds", "1000", "--DurationSeconds", "0.1", "--Output", _folder.Path, .. Brief]);
        Wait.Until(() => File.Exists(_folder.File(ResultsFile.Name)) || run.IsCompleted, "the first round");

        ProgramRun.Signal(int.Parse(File.ReadAllText(_folder.File("pid")), null), "KILL");

        (int status, string output) = await run.WaitAsync(Wait.Limit);
        Assert.Contains("The link was lost", output);
        Assert.Equal(ExitCodes.Failure, status);
        Assert.NotEmpty(ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios().Single().Entries.Single().Rounds);
    }

    [Fact]
    public void A_worker_ends_when_its_input_does()
    {
        using var worker = new ProgramRun(Examples.ToolPath, "load-worker");
        worker.WaitFor("tcpkv load worker");

        worker.Process.StandardInput.Close();

        Assert.Equal(0, worker.WaitForExit());
    }

    [Fact]
    public void Shares_add_up_and_number_their_connections_apart()
    {
        List<Workload> shares = RemoteSession.Share(new Workload { Connections = 10, Rate = 900 }, links: 3);

        Assert.Equal([(0, 3, 300), (3, 3, 300), (6, 4, 300)], shares.Select(share => (share.FirstConnection, share.Connections, (int)share.Rate!)));
    }

    public void Dispose() => _folder.Dispose();
}
