using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;
using static System.Diagnostics.CodeAnalysis.DynamicallyAccessedMemberTypes;

namespace TcpKv.Engine.Interop;

/// <summary>
/// The private members of <c>System.Net.Sockets</c> by which its sockets can be polled by threads of ours. Nothing else names them.
/// A socket takes an engine from an array on its first operation that must wait, and adds itself to that engine's epoll, with an index
/// into the array of contexts as its token. An engine that has only our epoll, and no thread, can take an element's place.
/// </summary>
internal sealed unsafe class RuntimeSocketEngines
{
    private const int Read = 1, Write = 2, Error = 16;
    private const BindingFlags Static = BindingFlags.Static | BindingFlags.NonPublic;
    private const DynamicallyAccessedMemberTypes EngineMembers = NonPublicFields | PublicConstructors | NonPublicConstructors;

    [DynamicallyAccessedMembers(EngineMembers)]
    private readonly Type _engineType;
    private readonly object[] _engines;
    private readonly object[] _runtimesOwn;
    private readonly FieldInfo _port;
    private readonly FieldInfo _contexts;
    private readonly delegate*<object, int, int> _handleSyncEvents;
    private readonly delegate*<object, int, void> _handleEvents;
    private readonly Action<object?>?[] _completions;

    /// <exception cref="NotSupportedException">A member is missing, or isn't as expected. Nothing has been changed.</exception>
    public RuntimeSocketEngines([DynamicallyAccessedMembers(EngineMembers)] Type? engine, [DynamicallyAccessedMembers(PublicMethods)] Type? context)
    {
        _engineType = engine ?? throw Differs("SocketAsyncEngine");
        if (context is null) throw Differs("SocketAsyncContext");

        FieldInfo engines = Checked(engine.GetField("s_engines", Static), "s_engines", field => field.FieldType.GetElementType() == engine);
        _contexts = Checked(engine.GetField("s_registeredContexts", Static), "s_registeredContexts", field => field.FieldType.GetElementType() == context);
        _port = Checked(engine.GetField("_port", BindingFlags.Instance | BindingFlags.NonPublic), "_port", field => field.FieldType == typeof(nint));
        MethodInfo[] methods = context.GetMethods(BindingFlags.Instance | BindingFlags.Public);
        _handleSyncEvents = (delegate*<object, int, int>)EventMethod(methods, "HandleSyncEventsSpeculatively", returnsEvents: true);
        _handleEvents = (delegate*<object, int, void>)EventMethod(methods, "HandleEvents", returnsEvents: false);

        _engines = (object[])engines.GetValue(null)!;
        _runtimesOwn = [.. _engines];
        _completions = [null, CompletionOf(Read), CompletionOf(Write), CompletionOf(Read | Write)];
    }

    /// <summary>How many epolls the runtime spreads its sockets over.</summary>
    public int Count => _engines.Length;

    /// <exception cref="NotSupportedException">This isn't a runtime on which the members are known to work.</exception>
    public static RuntimeSocketEngines OfThisRuntime()
    {
        if (!Libc.IsSupportedLinux) throw new NotSupportedException("it needs Linux on x64 or arm64");
        if (!RuntimeFeature.IsDynamicCodeCompiled) throw new NotSupportedException("the application is built for Native AOT");
        RequireTestedVersion(Environment.Version.Major);
        return new RuntimeSocketEngines(
            Type.GetType("System.Net.Sockets.SocketAsyncEngine, System.Net.Sockets"),
            Type.GetType("System.Net.Sockets.SocketAsyncContext, System.Net.Sockets"));
    }

    /// <summary>A member can keep its signature and change its meaning, so only the versions that the tests run on will do.</summary>
    public static void RequireTestedVersion(int major)
    {
        if (major is not (10 or 11)) throw new NotSupportedException($"it has not been tested on .NET {major}");
    }

    /// <summary>Sockets join these epolls from now on, one for each of <see cref="Count"/>. Those that have joined another stay there.</summary>
    public void Redirect(IReadOnlyList<Epoll> epolls)
    {
        for (int index = 0; index < Count; index++)
        {
            object standIn = RuntimeHelpers.GetUninitializedObject(_engineType);
            _port.SetValue(standIn, (nint)epolls[index].Descriptor);
            _engines[index] = standIn;
        }
    }

    /// <summary>Sockets join the runtime's own epolls again.</summary>
    public void Restore() => _runtimesOwn.CopyTo(_engines, 0);

    /// <summary>Wakes the socket's blocking callers, as the runtime's thread would. Returns what it would queue to the pool, if anything.</summary>
    public Action<object?>? Handle(EpollEvent happened, out object? context)
    {
        // The array is replaced when it grows, and a socket that has been closed leaves null.
        context = ((object?[])_contexts.GetValue(null)!)[happened.Token];
        if (context is null) return null;

        int events = ((happened.Events & (EpollEvents.In | EpollEvents.HangUp)) != 0 ? Read : 0)
            | ((happened.Events & (EpollEvents.Out | EpollEvents.HangUp)) != 0 ? Write : 0)
            | ((happened.Events & EpollEvents.Error) != 0 ? Error : 0);
        return _completions[_handleSyncEvents(context, events) & (Read | Write)];
    }

    private static nint EventMethod(MethodInfo[] methods, string name, bool returnsEvents) =>
        Checked(methods.Where(method => method.Name == name).ToArray() is [var only] ? only : null, name, method =>
            method.GetParameters() is [{ ParameterType: var events }] && IsEventsEnum(events) && method.ReturnType == (returnsEvents ? events : typeof(void)))
        .MethodHandle.GetFunctionPointer();

    private static bool IsEventsEnum(Type type) => type.IsEnum && Enum.GetUnderlyingType(type) == typeof(int)
        && (Enum.GetName(type, Read), Enum.GetName(type, Write), Enum.GetName(type, Error)) == (nameof(Read), nameof(Write), nameof(Error));

    private static T Checked<T>(T? member, string name, Func<T, bool> isAsExpected) where T : MemberInfo =>
        member is not null && isAsExpected(member) ? member : throw Differs(name);

    private static NotSupportedException Differs(string member) => new($"this runtime's {member} is missing or has changed");

    private Action<object?> CompletionOf(int events) => context => _handleEvents(context!, events);
}
