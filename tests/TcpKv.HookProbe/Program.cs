// Prints the pool's spin limit as Main begins, asks itself which transport serves it, and exits.
// The first argument may name a builder: Slim, Empty or Generic.
using System.Net;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.AspNetCore.Hosting.Server.Features;
using TcpKv.HookProbe;

Console.WriteLine($"Spin limit: {PoolSpinning.ReadLimit()}.");
Console.WriteLine($"Runtime: {Environment.Version.Major}. Hooks for children: {Environment.GetEnvironmentVariable("DOTNET_STARTUP_HOOKS")}");

using IHost host = args switch
{
    ["Generic", .. var rest] => Host.CreateDefaultBuilder(rest).ConfigureWebHostDefaults(web => Listen(web).Configure(Answer)).Build(),
    ["Slim", .. var rest] => Build(WebApplication.CreateSlimBuilder(rest)),
    ["Empty", .. var rest] => Build(WebApplication.CreateEmptyBuilder(new() { Args = rest })),
    _ => Build(WebApplication.CreateBuilder(args)),
};
await host.StartAsync();
using var client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
string address = host.Services.GetRequiredService<IServer>().Features.Get<IServerAddressesFeature>()!.Addresses.Single();
Console.WriteLine($"Transport: {await client.GetStringAsync(address)}.");
await host.StopAsync();

static WebApplication Build(WebApplicationBuilder builder)
{
    Listen(builder.WebHost);
    WebApplication app = builder.Build();
    Answer(app);
    return app;
}

static IWebHostBuilder Listen(IWebHostBuilder web) => web.UseKestrelCore().ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));

static void Answer(IApplicationBuilder app) =>
    app.Run(context => context.Response.WriteAsync(context.Features.Get<IConnectionSocketFeature>()!.GetType().Assembly.GetName().Name!));
