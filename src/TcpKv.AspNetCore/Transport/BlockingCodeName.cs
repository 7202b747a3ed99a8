using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Names the application code that runs on a loop, for the watchdog's warning.</summary>
internal static class BlockingCodeName
{
    private const string Unknown = "The application";

    /// <param name="resumed">The state of the continuation that the loop resumed.</param>
    /// <param name="request">The connection's HTTP request, if it has had one.</param>
    public static string Of(object? resumed, HttpContext? request) => EndpointOf(request) ?? MethodOf(resumed) ?? Unknown;

    private static string? EndpointOf(HttpContext? request)
    {
        try
        {
            return request is null ? null : request.GetEndpoint()?.DisplayName ?? "The HTTP middleware";
        }
        catch (Exception error) when (error is ObjectDisposedException or NullReferenceException)
        {
            // The request ended while the watchdog looked.
            return null;
        }
    }

    // An async method's state is a box whose last type argument is the compiler's Owner+<Method>d__1.
    private static string? MethodOf(object? resumed) =>
        resumed?.GetType().GenericTypeArguments is [.., { DeclaringType: { } owner } machine] && machine.Name.Split('<', '>') is [_, var method, _]
            ? $"{owner}.{method}"
            : null;

    /// <summary>Without it, every HTTP endpoint would be named as Kestrel's own read loop.</summary>
    public sealed class RequestFilter(TransportSettings settings) : IStartupFilter
    {
        public Action<IApplicationBuilder> Configure(Action<IApplicationBuilder> next) => !settings.RunsOnLoops ? next : app =>
        {
            app.Use(rest => request =>
            {
                TransportHandler.NoteRequest(request);
                return rest(request);
            });
            next(app);
        };
    }
}
