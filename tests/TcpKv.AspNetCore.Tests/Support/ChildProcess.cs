using System.Diagnostics;
using System.Reflection;
using System.Runtime.InteropServices;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>Runs a test that changes the whole process in a child, on the same runtime as the other tests.</summary>
internal static class ChildProcess
{
    /// <param name="test">A lambda that captures nothing, since the child gets only its code.</param>
    /// <param name="variables">For the child's environment, as <c>NAME=value</c>.</param>
    public static void Run(Action test, params string[] variables)
    {
        Assert.Empty(test.Target!.GetType().GetFields(BindingFlags.Instance | BindingFlags.Public));
        string host = Path.Combine(RuntimeEnvironment.GetRuntimeDirectory(), "../../../dotnet");
        var start = new ProcessStartInfo(host, [typeof(ChildProcess).Assembly.Location, $"{test.Method.MetadataToken}"]) { RedirectStandardError = true };

        // A test of EventLoop with Loops may have set the first in this process, and whoever runs the tests the second.
        start.Environment.Remove("DOTNET_SYSTEM_NET_SOCKETS_THREAD_COUNT");
        start.Environment.Remove("DOTNET_ThreadPool_UnfairSemaphoreSpinLimit");
        foreach (string[] variable in variables.Select(variable => variable.Split('='))) start.Environment[variable[0]] = variable[1];
        using Process child = Process.Start(start)!;
        if (!child.WaitForExit(2 * Wait.Limit)) child.Kill();
        string errors = child.StandardError.ReadToEnd();
        Assert.True(child.WaitForExit(Wait.Limit) && child.ExitCode == 0, errors);
    }

    // A failed assertion ends the process, and the runtime prints it.
    private static void Main(string[] arguments)
    {
        MethodBase test = typeof(ChildProcess).Module.ResolveMethod(int.Parse(arguments[0], provider: null))!;
        test.Invoke(Activator.CreateInstance(test.DeclaringType!), BindingFlags.DoNotWrapExceptions, null, [], null);
    }
}
