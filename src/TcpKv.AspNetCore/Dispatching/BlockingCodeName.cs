using Microsoft.AspNetCore.Http;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>Names the application code that runs inline, for the watchdog's warning.</summary>
internal static class BlockingCodeName
{
    private const string Unknown = "The application";

    /// <param name="code">The state of the continuation that the loop resumed, or the HTTP request that it has reached.</param>
    public static string Of(object? code) => (code is HttpContext request ? EndpointOf(request) : MethodOf(code)) ?? Unknown;

    private static string? EndpointOf(HttpContext request)
    {
        try
        {
            return request.GetEndpoint()?.DisplayName ?? "The HTTP middleware";
        }
        catch (Exception error) when (error is ObjectDisposedException or NullReferenceException)
        {
            // The request has just ended.
            return null;
        }
    }

    // An async method's state is a box whose last type argument is the compiler's Owner+<Method>d__1.
    private static string? MethodOf(object? resumed) =>
        resumed?.GetType().GenericTypeArguments is [.., { DeclaringType: { } owner } machine] && machine.Name.Split('<', '>') is [_, var method, _]
            ? $"{owner}.{method}"
            : null;
}
