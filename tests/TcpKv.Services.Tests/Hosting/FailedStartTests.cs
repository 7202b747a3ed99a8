using System.Collections;
using System.Collections.Concurrent;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Services.Tests;

public sealed class FailedStartTests
{
    [Theory]
    [InlineData("--CoTcpPort")]
    [InlineData("--AdminPort")]
    public async Task Background_work_that_had_begun_ends_without_a_crash_in_the_log(string option)
    {
        using var first = TestServer.Start(Contenders.EventLoop);
        var log = new ConcurrentQueue<string>();
        var work = new BackgroundWork();
        HostApplicationBuilder builder = ServerHost.CreateBuilder(
            ParsedOptions.Parse(["--Port", "0", option, $"{first.Port()}"], new Hashtable(), ServerEdition.Standard));
        builder.Logging.AddProvider(new LineLogger(log.Enqueue));
        builder.Services.AddSingleton<IHostLifetime, OwnedLifetime>();
        builder.Services.Insert(0, ServiceDescriptor.Singleton<IHostedService>(_ => work));

        await Assert.ThrowsAsync<TcpServerStartException>(() => Task.Run(() => ServerHost.RunAsync(builder.Build())).WaitAsync(Wait.Limit));

        Assert.True(work.ExecuteTask.IsCanceled);
        Assert.DoesNotContain(log, line => line.StartsWith("Critical", StringComparison.Ordinal));
    }

    /// <summary>It ends within its disposal. Real work ends a moment later, and only sometimes before the log closes.</summary>
    private sealed class BackgroundWork : BackgroundService
    {
        private readonly TaskCompletionSource _work = new();

        public override Task ExecuteTask => _work.Task;

        public override void Dispose()
        {
            _work.TrySetCanceled();
            base.Dispose();
        }

        protected override Task ExecuteAsync(CancellationToken stoppingToken) => Task.CompletedTask;
    }
}
