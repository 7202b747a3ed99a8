using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>The first middleware. It charges a request to its path, until <see cref="RouteDispatch"/> knows its route.</summary>
internal sealed class RequestDispatch(TransportSettings settings, RequestProfiles profiles, DispatchReport report) : IStartupFilter
{
    /// <summary>Null for HTTP/2 and 3, whose requests Kestrel always gives to the pool, and on other transports.</summary>
    public static ConnectionDispatcher? ConnectionOf(HttpContext request) => CallRunner.Current?.Connection
        ?? (HttpProtocol.IsHttp11(request.Request.Protocol) && request.Features.Get<IConnectionSocketFeature>() is TransportConnection connection
            ? connection.Dispatcher
            : null);

    public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => app =>
    {
        if (settings.Dispatch == Dispatch.Auto) app.Use(rest => request => RunAuto(request, rest));
        else if (settings.Dispatch == Dispatch.Inline) app.Use(rest => request => RunInline(request, rest));
        next(app);
    };

    private static async Task RunAfterAsync(Task hop, HttpContext request, RequestDelegate rest)
    {
        await hop.ConfigureAwait(false);
        await rest(request).ConfigureAwait(false);
    }

    private static async Task EndAfterAsync(Task served, ConnectionDispatcher connection)
    {
        try
        {
            await served.ConfigureAwait(false);
        }
        finally
        {
            connection.SetRequest(default);
        }
    }

    private Task RunInline(HttpContext request, RequestDelegate rest)
    {
        report.CountRequest(ConnectionDispatcher.NoteInlineRequest(request));
        return rest(request);
    }

    private Task RunAuto(HttpContext request, RequestDelegate rest)
    {
        if (ConnectionOf(request) is not { } connection)
        {
            report.CountRequest(isOnLoop: false);
            return rest(request);
        }

        Charge charge = profiles.Of(request.Request.Path.Value ?? "");
        connection.SetRequest(charge);

        CallRunner? runner = CallRunner.Current;
        bool goesOn = false;
        try
        {
            Task served = runner?.Enter(charge) is { IsCompleted: false } hop ? RunAfterAsync(hop, request, rest) : rest(request);
            goesOn = !served.IsCompleted;
            return goesOn ? EndAfterAsync(served, connection) : served;
        }
        finally
        {
            if (!goesOn) connection.SetRequest(default);
            report.CountRequest(runner is { IsOnLoop: true, IsHopping: false });
        }
    }
}
