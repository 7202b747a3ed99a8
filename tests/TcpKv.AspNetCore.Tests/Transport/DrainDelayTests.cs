using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Logging;

namespace TcpKv.AspNetCore.Tests.Transport;

public sealed class DrainDelayTests
{
    [Fact]
    public async Task Kestrel_takes_new_clients_until_the_delay_ends()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.UseUrls("http://127.0.0.1:0").UseTcpKv(options => options.DrainDelaySeconds = 600);
        await using WebApplication app = builder.Build();
        app.MapGet("/", () => $"{app.Lifetime.ApplicationStopping.IsCancellationRequested}");
        await app.StartAsync();
        using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false }) { BaseAddress = new Uri(app.Urls.Single()) };
        using var cutShort = new CancellationTokenSource();

        Task stop = app.StopAsync(cutShort.Token);

        Assert.Equal("True", await client.GetStringAsync("/"));
        Assert.False(stop.IsCompleted);
        await cutShort.CancelAsync();
        await stop;
    }
}
