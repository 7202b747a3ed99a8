using Grpc.Core;
using Microsoft.AspNetCore.SignalR;

namespace TcpKv.FrameworksApp;

internal sealed class EchoService : Echo.EchoBase
{
    public override Task<Words> Say(Words request, ServerCallContext context) => Task.FromResult(request);
}

internal sealed class EchoHub : Hub
{
    public Task Say(string text) => Clients.Caller.SendAsync("Heard", text);
}
