using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Models.Blocking;
using TcpKv.Engine.Models.EventLoop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Tests.Models;

/// <summary>What sets each model apart.</summary>
public sealed class ModelChoiceTests
{
    private const string NeedsLinux = "It needs Linux.";

    [SkippableTheory]
    [InlineData("true", ".NET Sockets")]
    [InlineData("false", "pool")]
    public void The_runtimes_socket_threads_follow_the_options_and_no_variable_stays_set(string inline, string thread)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), NeedsLinux);
        Assert.Equal($"handler={thread} threads=3 variables=0", ChildScenarios.Run(nameof(ChildScenarios.DescribeSocketThreads), inline));
    }

    [SkippableFact]
    public void Asking_for_inline_completions_after_the_first_socket_is_an_error()
    {
        Skip.If(OperatingSystem.IsWindows(), "On Windows a late request can't be detected.");
        Assert.Matches(
            "^InlineCompletions came too late.*\nInlineCompletions came too late",
            ChildScenarios.Run(nameof(ChildScenarios.AskForInlineTooLate), Contenders.EventLoop, Contenders.Kestrel));
    }

    [Theory]
    [InlineData(true)]
    [InlineData(false)]
    public void Socket_operations_are_reused_only_with_pooling(bool pooling)
    {
        using var server = new TcpServer(new() { SocketPooling = pooling });
        using var model = new EventLoopModel(server.Context);
        SocketOperations first = model.Rent();
        model.Return(first);
        Assert.Equal(pooling, model.Rent() == first);
    }

    [SkippableTheory]
    [EveryContender(Baseline = false)]
    public void Running_out_of_descriptors_neither_spins_nor_ends_accepting(string model)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), NeedsLinux);
        Assert.Equal("silent=True spun=False during after", ChildScenarios.Run(nameof(ChildScenarios.ExhaustDescriptors), model));
    }

    [SkippableFact]
    public void Where_io_uring_is_forbidden_Auto_falls_back_and_asking_by_name_fails()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), NeedsLinux);
        Assert.StartsWith(
            "MultiLoop\nstatus 1: The IoUring model can't run: io_uring is forbidden here",
            ChildScenarios.Run(nameof(ChildScenarios.StartWithoutIoUring), Contenders.Auto, Contenders.IoUring));
    }

    [Theory]
    [InlineData(nameof(IoModel.Sequential), 1)]
    [InlineData(nameof(IoModel.ThreadPool), ThreadPoolModel.ThreadsPerPort)]
    public void A_textbook_model_serves_a_further_client_only_once_another_leaves(string model, int atOnce)
    {
        using var server = new ScriptServer(model);
        Peer[] served = [.. Enumerable.Range(0, atOnce).Select(_ => server.ConnectAndGreet())];
        Peer waiting = server.Connect();
        waiting.Send("me\n");
        Assert.True(waiting.IsSilentFor(TimeSpan.FromMilliseconds(100)));
        served[0].Dispose();
        Assert.Equal("me", waiting.ReceiveLine());
    }

    [SkippableTheory]
    [InlineData(Contenders.MultiLoop, Balancer.RoundRobin, 1)]
    [InlineData(Contenders.MultiLoop, Balancer.LeastLoaded, 2)]
    [InlineData(Contenders.IoUring, Balancer.RoundRobin, 1)]
    [InlineData(Contenders.IoUring, Balancer.LeastLoaded, 2)]
    public void When_every_second_connection_lasts_only_round_robin_piles_them_on_one_loop(string model, Balancer balancer, int loopsUsed)
    {
        Skip.IfNot(Contenders.Production.Contains(model), Contenders.WhyNot(model));
        using var server = new ScriptServer(model, options => options.Balancer = balancer);
        HashSet<string> threads = [];
        for (int pair = 0; pair < 10; pair++)
        {
            threads.Add(server.Connect().Ask("thread"));
            server.ConnectAndGreet().Dispose();
            server.WaitForClose();
        }
        Assert.Equal(loopsUsed, threads.Count);
    }

    [Fact]
    public void A_burst_favours_the_idle_loop_without_all_landing_on_it()
    {
        long now = 0;
        LoopLoad busy = new(() => now), idle = new(() => 0);
        while (now < 20) busy.Sample(++now);

        LoopLoad[] loads = [busy, idle];
        var balancer = new LoopBalancer(Balancer.LeastLoaded, loads);
        for (int connection = 0; connection < 1000; connection++) loads[balancer.Pick()].AddConnections(1);
        Assert.InRange(idle.Connections, 795, 805);
    }
}
