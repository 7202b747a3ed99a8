using TcpKv.Cli.Load;

namespace TcpKv.Cli.Tests.Load;

public sealed class LoopThreadsTests
{
    private readonly LoopThreads _threads = new();

    [Fact]
    public async Task Slices_in_a_row_share_one_thread_even_after_a_failure()
    {
        HashSet<Thread> used = [];

        for (int slice = 0; slice < 25; slice++)
        {
            await _threads.RunAsync(() => used.Add(Thread.CurrentThread)).WaitAsync(Wait.Limit);
            await Assert.ThrowsAsync<IOException>(() => _threads.RunAsync(() => throw new IOException()).WaitAsync(Wait.Limit));
        }

        Assert.False(Assert.Single(used).IsThreadPoolThread);
    }

    [Fact]
    public async Task More_loops_than_cores_all_run_at_once()
    {
        int loops = Environment.ProcessorCount + 8;
        using var allRunning = new Barrier(loops);

        await Task.WhenAll(Enumerable.Range(0, loops).Select(_ => _threads.RunAsync(() => Assert.True(allRunning.SignalAndWait(Wait.Limit)))));

        Assert.Equal(1, allRunning.CurrentPhaseNumber);
    }
}
