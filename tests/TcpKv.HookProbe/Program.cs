// Prints the pool's spin limit as Main begins, asks itself which transport serves it, and exits.
// It also says on which thread a connection from before the host was built resumes.
// The first argument may name a builder: Slim, Empty or Generic.
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.AspNetCore.Hosting.Server.Features;
using TcpKv.HookProbe;

Console.WriteLine($"Spin limit: {PoolSpinning.ReadLimit()}.");

// A test renames this switch in a copy of the program.
AppContext.SetSwitch("HookProbe.UnusedSwitch", true);
Console.WriteLine($"IPv6: {Socket.OSSupportsIPv6}.");
Console.WriteLine($"Runtime: {Environment.Version.Major}. Hooks for children: {Environment.GetEnvironmentVariable("DOTNET_STARTUP_HOOKS")}");

using var listener = new TcpListener(IPAddress.Loopback, 0);
listener.Start();
using var early = new TcpClient(AddressFamily.InterNetwork);
early.Connect((IPEndPoint)listener.LocalEndpoint);
using Socket peer = listener.AcceptSocket();
var resumedOn = new TaskCompletionSource<string?>(TaskCreationOptions.RunContinuationsAsynchronously);
using var receive = new SocketAsyncEventArgs();
receive.SetBuffer(new byte[1]);
receive.Completed += (_, _) => resumedOn.SetResult(Thread.CurrentThread.Name);
early.Client.ReceiveAsync(receive);

using IHost host = args switch
{
    ["Generic", .. var rest] => Host.CreateDefaultBuilder(rest).ConfigureWebHostDefaults(web => Listen(web).Configure(Answer)).Build(),
    ["Slim", .. var rest] => Build(WebApplication.CreateSlimBuilder(rest)),
    ["Empty", .. var rest] => Build(WebApplication.CreateEmptyBuilder(new() { Args = rest })),
    _ => Build(WebApplication.CreateBuilder(args)),
};
await host.StartAsync();
peer.Send([1]);
Console.WriteLine($"An early connection resumes on: {await resumedOn.Task}.");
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
